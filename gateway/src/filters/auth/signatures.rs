//! Has jsonwebtoken check signatures with ring, which TLS uses already. Its own choices bring
//! either a second C library or an RSA with an open advisory.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind, signature};
use ring::error::Unspecified;
use ring::hmac;
use ring::signature::{
    self as scheme, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: |algorithm, key| {
        // So that a public key can never serve as a secret.
        if key.family() != algorithm.family() {
            return Err(ErrorKind::InvalidAlgorithm.into());
        }
        Ok(Box::new(Verifier(*algorithm, key.clone())))
    },
    key_utils: KeyUtils::new_unimplemented(),
};

pub(super) fn install() {
    // It fails only if the process has a provider already.
    let _ = RING.install_default();
}

struct Verifier(Algorithm, DecodingKey);

impl Verifier {
    fn check(&self, message: &[u8], signature: &[u8]) -> Result<(), Unspecified> {
        let bytes = || self.1.try_get_as_bytes().map_err(|_| Unspecified);
        let secret = |hash| hmac::verify(&hmac::Key::new(hash, bytes()?), message, signature);
        let public = |scheme: &'static dyn VerificationAlgorithm| {
            UnparsedPublicKey::new(scheme, bytes()?).verify(message, signature)
        };
        let rsa = |padding: &'static RsaParameters| match self.1.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                // Some issuers publish the modulus with a sign byte, which ring refuses.
                let n = n.strip_prefix(&[0]).unwrap_or(n);
                RsaPublicKeyComponents { n, e }.verify(padding, message, signature)
            }
            DecodingKeyKind::SecretOrDer(_) => public(padding),
        };
        match self.0 {
            Algorithm::HS256 => secret(hmac::HMAC_SHA256),
            Algorithm::HS384 => secret(hmac::HMAC_SHA384),
            Algorithm::HS512 => secret(hmac::HMAC_SHA512),
            Algorithm::RS256 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA256),
            Algorithm::RS384 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA384),
            Algorithm::RS512 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA512),
            Algorithm::PS256 => rsa(&scheme::RSA_PSS_2048_8192_SHA256),
            Algorithm::PS384 => rsa(&scheme::RSA_PSS_2048_8192_SHA384),
            Algorithm::PS512 => rsa(&scheme::RSA_PSS_2048_8192_SHA512),
            Algorithm::ES256 => public(&scheme::ECDSA_P256_SHA256_FIXED),
            Algorithm::ES384 => public(&scheme::ECDSA_P384_SHA384_FIXED),
            Algorithm::EdDSA => public(&scheme::ED25519),
            _ => Err(Unspecified),
        }
    }
}

impl signature::Verifier<Vec<u8>> for Verifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), signature::Error> {
        self.check(message, signature).map_err(|Unspecified| signature::Error::new())
    }
}

impl JwtVerifier for Verifier {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}
