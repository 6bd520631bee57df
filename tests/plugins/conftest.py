import subprocess

import pytest

from tests.faults.robot import Robot


@pytest.fixture
def robot(tmp_path):
    return Robot(tmp_path / "robot.log")


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for 127.0.0.1, and its key."""
    paths = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    names = ["-subj", "/CN=SiLA2", "-addext", "subjectAltName=IP:127.0.0.1"]
    try:
        subprocess.run([*request, *names, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    except FileNotFoundError:
        pytest.skip("openssl is not installed")
    return paths
