"""A web server and an S3 server on loopback, which can be slow and unreliable."""

import logging
import os
import threading
import time
from contextlib import contextmanager

# Made-up credentials, and no configuration or instance metadata of this machine.
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "MADEUPKEYID",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "NO_PROXY": "127.0.0.1",
}


class Server:
    """Wraps a WSGI application. Of every `flaw_every` requests, one fails or is cut short."""

    def __init__(self, application):
        self.application, self.lock = application, threading.Lock()
        self.reset()

    def reset(self, delay=0.0, flaw_every=0, most_flaws=500):
        self.delay, self.flaw_every, self.most_flaws = delay, flaw_every, most_flaws
        self.requests, self.sent, self.flaws = [], 0, 0
        self.refuses = lambda method, path, query: None

    def __call__(self, environment, start):
        from werkzeug.wrappers import Response

        request = [environment[key] for key in ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING")]
        with self.lock:
            self.requests.append(request)
            is_due = self.flaw_every and len(self.requests) % self.flaw_every == 0
            is_flawed = is_due and self.flaws < self.most_flaws
            self.flaws += bool(is_flawed)
            is_cut = is_flawed and self.flaws % 2
        time.sleep(self.delay)
        if status := self.refuses(*request) or (503 if is_flawed and not is_cut else None):
            environment["wsgi.input"].read(int(environment.get("CONTENT_LENGTH") or 0))
            return Response("no", status)(environment, start)
        with self.lock:  # moto is not safe on threads.
            body = b"".join(self.application(environment, start))
            self.sent += len(body)
        return [body[: len(body) // 2] if is_cut else body]


@contextmanager
def serving(application):
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = Server(application)
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.url = f"http://127.0.0.1:{listener.port}"
    threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        listener.shutdown()
        listener.server_close()


def web_server(folder, ranges=True):
    from werkzeug.exceptions import HTTPException
    from werkzeug.utils import send_from_directory

    def application(environment, start):
        try:
            path = environment["PATH_INFO"].encode("latin-1").decode()[1:]
            reply = send_from_directory(folder, path, environment, conditional=ranges)
        except HTTPException as error:
            reply = error
        return reply(environment, start)

    return serving(application)


@contextmanager
def s3_server():
    """It has the bucket `bucket`, and a boto3 `client` that goes to it."""
    import boto3
    from moto.server import create_backend_app

    with serving(create_backend_app("s3")) as server:
        server.environment = CREDENTIALS | {"AWS_ENDPOINT_URL": server.url}
        keys = CREDENTIALS["AWS_ACCESS_KEY_ID"], CREDENTIALS["AWS_SECRET_ACCESS_KEY"]
        session = boto3.Session(*keys, region_name="us-east-1")
        server.client = session.client("s3", endpoint_url=server.url)
        server.client.create_bucket(Bucket="bucket")
        yield server
