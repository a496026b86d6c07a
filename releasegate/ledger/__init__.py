"""The records in DynamoDB, which alone decide what happens next."""
