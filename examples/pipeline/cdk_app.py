"""A function whose code and alias belong to releasegate. CDK keeps its role, settings and triggers."""

from aws_cdk import App, RemovalPolicy, Stack
from aws_cdk import aws_lambda as lambda_

app = App()
stack = Stack(app, "checkout-api")
function = lambda_.Function(
    stack,
    "Function",
    function_name="checkout-api",
    runtime=lambda_.Runtime.PYTHON_3_13,
    handler="checkout.app.handler",
    code=lambda_.Code.from_inline("# releasegate ships the code"),  # never change this
)
# Not `function.current_version`, which moves the alias whenever the function changes.
first = lambda_.Version(stack, "FirstVersion", lambda_=function, removal_policy=RemovalPolicy.RETAIN)
live = lambda_.Alias(stack, "Live", alias_name="live", version=first)  # never change this either
live.add_function_url()  # every trigger goes on the alias
app.synth()
