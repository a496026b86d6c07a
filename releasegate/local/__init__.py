"""The local stack: the AWS template on an emulator, with the parts that the emulator lacks."""
