"""Printing with the system's Firefox, which Playwright cannot drive. It is spoken to in its Marionette protocol."""

import base64
import json
import shutil
import socket
import subprocess

from tests.helpers import wait_until

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
A4 = {"width": 21.0, "height": 29.7}  # centimetres


def printed_by_firefox(page, profile, port):
    """The PDF of a local file. The browser is offline, and `profile` is an empty folder for it."""
    preferences = {"marionette.port": port, "network.dns.disabled": True, "network.manage-offline-status": False}
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    arguments = [FIREFOX, "--headless", "--marionette", "--offline", "--no-remote", "--profile", profile]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as browser:
        try:
            wait_until((profile / "MarionetteActivePort").exists)
            with socket.create_connection(("127.0.0.1", port), timeout=120) as link, link.makefile("rwb") as stream:
                _received(stream)
                _call(stream, "WebDriver:NewSession")
                _call(stream, "WebDriver:Navigate", url=page.as_uri())
                return base64.b64decode(_call(stream, "WebDriver:Print", page=A4, shrinkToFit=False)["value"])
        finally:
            browser.terminate()


def _call(stream, command, **parameters):
    message = json.dumps([0, 1, command, parameters]).encode()
    stream.write(b"%d:%s" % (len(message), message))
    stream.flush()
    _, _, error, result = _received(stream)
    assert not error, error
    return result


def _received(stream):
    """A message is its length, a colon and JSON."""
    length = b""
    while (byte := stream.read(1)).isdigit():
        length += byte
    return json.loads(stream.read(int(length)))
