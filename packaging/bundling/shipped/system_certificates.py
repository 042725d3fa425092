"""Where a moved Python finds root certificates. Its OpenSSL looks where it was built."""

import os
import sys
from _ssl import _SSLContext
from pathlib import Path

STORES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch
    "/etc/pki/tls/certs/ca-bundle.crt",  # Fedora, RHEL
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",  # macOS
    f"{sys.base_prefix}/ssl/cacert.pem",  # our own, for a system that has none
)


def load(context: _SSLContext) -> None:
    _SSLContext.set_default_verify_paths(context)  # this reads SSL_CERT_FILE and SSL_CERT_DIR
    if not os.environ.get("SSL_CERT_FILE"):
        for store in map(Path, STORES):
            try:
                return context.load_verify_locations(store)
            except OSError:  # absent, unreadable or empty
                continue
    return None
