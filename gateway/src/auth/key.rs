//! Keys that check a token's signature (RFC 7518). The cryptography is ring's.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::signature::{
    self as ring_signature, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey,
    VerificationAlgorithm,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{AlgorithmIdentifier, SubjectPublicKeyInfoDer, alg_id};
use serde::Deserialize;

/// There is no `none`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Algorithm {
    Hs256,
    Hs384,
    Hs512,
    Rs256,
    Rs384,
    Rs512,
    Ps256,
    Ps384,
    Ps512,
    Es256,
    Es384,
    #[serde(rename = "EdDSA", alias = "Ed25519")]
    EdDsa,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Secret,
    Rsa,
    P256,
    P384,
    Ed25519,
}

enum Check {
    Hmac(hmac::Algorithm),
    Rsa(&'static RsaParameters),
    Curve(Family, &'static dyn VerificationAlgorithm),
}

impl Algorithm {
    fn check(self) -> Check {
        match self {
            Self::Hs256 => Check::Hmac(hmac::HMAC_SHA256),
            Self::Hs384 => Check::Hmac(hmac::HMAC_SHA384),
            Self::Hs512 => Check::Hmac(hmac::HMAC_SHA512),
            Self::Rs256 => Check::Rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA256),
            Self::Rs384 => Check::Rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA384),
            Self::Rs512 => Check::Rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA512),
            Self::Ps256 => Check::Rsa(&ring_signature::RSA_PSS_2048_8192_SHA256),
            Self::Ps384 => Check::Rsa(&ring_signature::RSA_PSS_2048_8192_SHA384),
            Self::Ps512 => Check::Rsa(&ring_signature::RSA_PSS_2048_8192_SHA512),
            Self::Es256 => Check::Curve(Family::P256, &ring_signature::ECDSA_P256_SHA256_FIXED),
            Self::Es384 => Check::Curve(Family::P384, &ring_signature::ECDSA_P384_SHA384_FIXED),
            Self::EdDsa => Check::Curve(Family::Ed25519, &ring_signature::ED25519),
        }
    }

    pub(super) fn family(self) -> Family {
        match self.check() {
            Check::Hmac(_) => Family::Secret,
            Check::Rsa(_) => Family::Rsa,
            Check::Curve(family, _) => family,
        }
    }
}

pub(super) struct Key {
    pub(super) id: Option<String>,
    pub(super) family: Family,
    /// The one algorithm that it is for, if its JWK says.
    algorithm: Option<Algorithm>,
    /// The secret, the point or the PKCS #1 key; or, with `exponent`, the modulus.
    bytes: Vec<u8>,
    exponent: Option<Vec<u8>>,
}

/// A public key as RFC 7517 writes it.
#[derive(Deserialize)]
pub(super) struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<Algorithm>,
    r#use: Option<String>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

pub(super) fn unbase64(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

impl Key {
    pub(super) fn new(family: Family, bytes: Vec<u8>) -> Self {
        Self { id: None, family, algorithm: None, bytes, exponent: None }
    }

    /// Reads a `PUBLIC KEY` block: a sequence of an algorithm's identifier and a bit string.
    pub(super) fn from_pem(pem: &str) -> Option<Self> {
        const KINDS: [(AlgorithmIdentifier, Family); 4] = [
            (alg_id::RSA_ENCRYPTION, Family::Rsa),
            (alg_id::ECDSA_P256, Family::P256),
            (alg_id::ECDSA_P384, Family::P384),
            (alg_id::ED25519, Family::Ed25519),
        ];
        fn after_header(der: &[u8]) -> Option<&[u8]> {
            der.get(2 + usize::from(der.get(1)?.saturating_sub(0x80))..)
        }
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes()).ok()?;
        let content = after_header(after_header(&der)?)?;
        KINDS.iter().find_map(|(identifier, family)| {
            let bits = after_header(content.strip_prefix(&**identifier)?)?;
            Some(Self::new(*family, bits.strip_prefix(&[0])?.to_vec()))
        })
    }

    /// `None` for a key of another kind or use.
    pub(super) fn from_jwk(jwk: Jwk) -> Option<Self> {
        let part = |text: &Option<String>| unbase64(text.as_ref()?.trim_end_matches('='));
        let number = |text| {
            part(text).map(|bytes| bytes.into_iter().skip_while(|byte| *byte == 0).collect())
        };
        let point = || Some([vec![4], part(&jwk.x)?, part(&jwk.y)?].concat());
        let key = match (jwk.kty.as_str(), jwk.crv.as_deref()) {
            _ if jwk.r#use.as_ref().is_some_and(|purpose| purpose != "sig") => return None,
            ("RSA", _) => {
                Self { exponent: Some(number(&jwk.e)?), ..Self::new(Family::Rsa, number(&jwk.n)?) }
            }
            ("EC", Some("P-256")) => Self::new(Family::P256, point()?),
            ("EC", Some("P-384")) => Self::new(Family::P384, point()?),
            ("OKP", Some("Ed25519")) => Self::new(Family::Ed25519, part(&jwk.x)?),
            _ => return None,
        };
        Some(Self { id: jwk.kid, algorithm: jwk.alg, ..key })
    }

    /// A key checks only its own family's algorithms, so a public key can never serve as a secret.
    pub(super) fn verifies(&self, algorithm: Algorithm, message: &[u8], signature: &[u8]) -> bool {
        if algorithm.family() != self.family || self.algorithm.is_some_and(|only| only != algorithm)
        {
            return false;
        }
        let checked = match (algorithm.check(), &self.exponent) {
            (Check::Hmac(hash), _) => {
                hmac::verify(&hmac::Key::new(hash, &self.bytes), message, signature)
            }
            (Check::Rsa(padding), Some(e)) => {
                RsaPublicKeyComponents { n: &self.bytes, e }.verify(padding, message, signature)
            }
            (Check::Rsa(padding), None) => {
                UnparsedPublicKey::new(padding, &self.bytes).verify(message, signature)
            }
            (Check::Curve(_, curve), _) => {
                UnparsedPublicKey::new(curve, &self.bytes).verify(message, signature)
            }
        };
        checked.is_ok()
    }
}
