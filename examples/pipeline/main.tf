# A function whose code and alias belong to releasegate. Terraform keeps its role, settings and triggers.

variable "role_arn" {
  type = string
}

resource "aws_lambda_function" "checkout" {
  function_name = "checkout-api"
  role          = var.role_arn
  runtime       = "python3.13"
  handler       = "checkout.app.handler"
  filename      = "first.zip" # used once, to create the function
  publish       = true

  lifecycle {
    ignore_changes = [filename, source_code_hash, s3_bucket, s3_key, s3_object_version, image_uri]
  }
}

resource "aws_lambda_alias" "live" {
  name             = "live"
  function_name    = aws_lambda_function.checkout.function_name
  function_version = aws_lambda_function.checkout.version

  lifecycle {
    # The description holds the id of the gate's last operation.
    ignore_changes = [function_version, routing_config, description]
  }
}
