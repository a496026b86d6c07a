"""What each role does, one module for each job."""
