"""The feed lock on S3: an object that is created, renewed and taken over by conditional puts."""

import contextlib
import json
import os
import threading
import time
import uuid
from email.utils import parsedate_to_datetime

from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError

try:
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    raise SluiceError("A lake on S3 needs an extra. Add it from Sluice's folder with: pip install '.[s3]'") from None

_LOST_THE_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3Lease:
    def __init__(self, uri: str) -> None:
        self._uri = uri
        bucket, _, key = uri.removeprefix(storage.S3).partition("/")
        self._object = {"Bucket": bucket, "Key": key}
        self._client = boto3.client("s3", endpoint_url=storage.s3_endpoint(), region_name=storage.s3_region())
        self._seconds = float(os.environ.get("SLUICE_LEASE_SECONDS", "60"))
        self._holder = self._other = self._etag = ""
        self._renewed = 0.0
        self._guard, self._released = threading.Lock(), threading.Event()

    def try_acquire(self, holder: str) -> bool:
        self._holder = holder
        try:
            condition = self._condition_if_free()
            if condition is None or not self._put(condition, self._seconds):
                return False
        except (BotoCoreError, ClientError) as error:
            raise SluiceError(f"Cannot lock {self._uri}: {error}. Check the bucket and the AWS settings.") from None
        threading.Thread(target=self._keep_renewing, daemon=True).start()
        return True

    def _condition_if_free(self) -> dict[str, str] | None:
        try:
            found = self._client.get_object(**self._object)
        except self._client.exceptions.NoSuchKey:
            return {"IfNoneMatch": "*"}
        lease = json.loads(found["Body"].read())
        self._other = lease["holder"]
        # Both times are the server's, so the writers' clocks do not matter. They are in whole seconds.
        age = parsedate_to_datetime(found["ResponseMetadata"]["HTTPHeaders"]["date"]) - found["LastModified"]
        is_free = not lease["seconds"] or age.total_seconds() > lease["seconds"] + 1
        return {"IfMatch": found["ETag"]} if is_free else None

    def _put(self, condition: dict[str, str], seconds: float) -> bool:
        body = json.dumps({"holder": self._holder, "seconds": seconds, "nonce": uuid.uuid4().hex}).encode()
        asked = time.monotonic()
        try:
            self._etag = self._client.put_object(**self._object, Body=body, **condition)["ETag"]
        except (BotoCoreError, ClientError) as error:
            # A put may be applied although its answer is an error. The client's own retry then loses to it.
            if not self._holds(body):
                if isinstance(error, ClientError) and error.response["Error"]["Code"] in _LOST_THE_RACE:
                    return False
                raise
        self._renewed = asked
        return True

    def _holds(self, body: bytes) -> bool:
        with contextlib.suppress(self._client.exceptions.NoSuchKey):
            found = self._client.get_object(**self._object)
            if found["Body"].read() == body:
                self._etag = found["ETag"]
                return True
        return False

    def _renew(self, seconds: float) -> bool:
        with self._guard, contextlib.suppress(BotoCoreError, ClientError):
            return not (seconds and self._released.is_set()) and self._put({"IfMatch": self._etag}, seconds)
        return False

    def _keep_renewing(self) -> None:
        while not self._released.wait(self._seconds / 6):
            self._renew(self._seconds)

    def is_held(self) -> bool:
        with contextlib.suppress(BotoCoreError, ClientError):
            return self._condition_if_free() is None
        return True

    def holder(self) -> str:
        return self._other or "another run"

    def confirm(self) -> None:
        if time.monotonic() - self._renewed > self._seconds / 3 and not self._renew(self._seconds):
            raise SluiceError(f"This run lost the lock {self._uri}, so it may not commit. Run again.")

    def release(self) -> None:
        self._released.set()
        self._renew(0)
