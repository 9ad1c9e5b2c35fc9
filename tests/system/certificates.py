"""An operator's own certificate authority."""

import ipaddress
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519


class Certificate:
    """For `names`, or an authority's if there are none. `days` are those of its start and its end, from now."""

    def __init__(self, subject, issuer=None, names=(), days=(-1, 90), key=None, usage=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)])
        signer = issuer or self
        start, end = (datetime.utcnow() + timedelta(days=count) for count in days)
        draft = x509.CertificateBuilder(signer.subject, self.subject, self.key.public_key(),
                                        x509.random_serial_number(), start, end)
        draft = draft.add_extension(x509.BasicConstraints(not names, None), True)
        if names:
            draft = draft.add_extension(x509.SubjectAlternativeName(
                [x509.IPAddress(ipaddress.ip_address(name)) if name[0].isdigit() else x509.DNSName(name)
                 for name in names]), False)
            draft = draft.add_extension(x509.ExtendedKeyUsage([usage or x509.OID_SERVER_AUTH]), False)
        signed = draft.sign(signer.key, None if isinstance(signer.key, ed25519.Ed25519PrivateKey) else hashes.SHA256())
        self.pem, self.der = map(signed.public_bytes, [serialization.Encoding.PEM, serialization.Encoding.DER])
        self.chain = self.pem + issuer.chain if issuer else b""

    def key_pem(self, passphrase=None):
        lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
        return self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
