"""The CDK app: one stack, whose one template serves AWS and the local emulator."""
