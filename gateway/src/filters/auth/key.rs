//! A key that checks tokens, and which of them it may be used for.

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};

pub(super) struct Key {
    pub(super) id: Option<String>,
    pub(super) material: DecodingKey,
    /// The one algorithm that it is for, if its JWK says.
    algorithm: Option<Algorithm>,
}

impl Key {
    fn unnamed(material: DecodingKey) -> Self {
        Self { id: None, material, algorithm: None }
    }

    pub(super) fn from_secret(secret: &str) -> jsonwebtoken::errors::Result<Self> {
        DecodingKey::from_secret(secret.as_bytes()).map(Self::unnamed)
    }

    pub(super) fn from_pem(pem: &str) -> Option<Self> {
        // The RSA reader would also take a private key, which then checks nothing.
        let pem = pem.contains("PUBLIC KEY-----").then_some(pem.as_bytes())?;
        let readers =
            [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        readers.into_iter().find_map(|read| read(pem).ok()).map(Self::unnamed)
    }

    /// `None` for a key of another kind or use. A published secret is no secret.
    pub(super) fn from_jwk(jwk: &Jwk) -> Option<Self> {
        let material = DecodingKey::from_jwk(jwk).ok()?;
        let algorithm = jwk.common.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
        let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        (signs && material.family() != AlgorithmFamily::Hmac).then(|| Self {
            id: jwk.common.key_id.clone(),
            material,
            algorithm,
        })
    }

    pub(super) fn suits(&self, algorithm: Algorithm) -> bool {
        let point_length = self.material.try_get_as_bytes().map_or(0, <[u8]>::len);
        let on_its_curve = match algorithm {
            Algorithm::ES256 => point_length == 65,
            Algorithm::ES384 => point_length == 97,
            _ => true,
        };
        self.material.family() == algorithm.family()
            && on_its_curve
            && self.algorithm.is_none_or(|only| only == algorithm)
    }
}
