"""A Flask route that does nothing."""

from flask import Flask, request

app = Flask(__name__)


@app.post("/webhooks/<source>")
def receive(source):
    request.get_data()
    return "", 202
