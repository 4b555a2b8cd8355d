//! The signatures of timestamp authorities, in pure Rust. They are the same kinds that `audit` checks with AWS-LC, which
//! doesn't build for a browser.

use ml_dsa::{MlDsa44, MlDsa65, MlDsa87, MlDsaParams};
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use rsa::{Pkcs1v15Sign, Pss, PublicKey, pkcs1::DecodeRsaPublicKey, traits::PublicKeyParts};
use rustls_pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id::*};
use sealrun_core::registration::Algorithms;
use sha2::{
    Digest, Sha256, Sha384, Sha512,
    digest::{FixedOutputReset, const_oid::AssociatedOid},
};

/// RSA with each hash, where the identifier lacks its usual NULL parameter.
const BARE_RSA_SHA256: AlgorithmIdentifier =
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b");
const BARE_RSA_SHA384: AlgorithmIdentifier =
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0c");
const BARE_RSA_SHA512: AlgorithmIdentifier =
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0d");
const RSA_BITS: std::ops::RangeInclusive<u32> = 2048..=8192;

pub const ALL: Algorithms = &[
    &Algorithm { key: ECDSA_P256, scheme: ECDSA_SHA256, check: on_p256::<Sha256> },
    &Algorithm { key: ECDSA_P256, scheme: ECDSA_SHA384, check: on_p256::<Sha384> },
    &Algorithm { key: ECDSA_P256, scheme: ECDSA_SHA512, check: on_p256::<Sha512> },
    &Algorithm { key: ECDSA_P384, scheme: ECDSA_SHA256, check: on_p384::<Sha256> },
    &Algorithm { key: ECDSA_P384, scheme: ECDSA_SHA384, check: on_p384::<Sha384> },
    &Algorithm { key: ECDSA_P384, scheme: ECDSA_SHA512, check: on_p384::<Sha512> },
    &Algorithm { key: ECDSA_P521, scheme: ECDSA_SHA256, check: on_p521::<Sha256> },
    &Algorithm { key: ECDSA_P521, scheme: ECDSA_SHA384, check: on_p521::<Sha384> },
    &Algorithm { key: ECDSA_P521, scheme: ECDSA_SHA512, check: on_p521::<Sha512> },
    &Algorithm { key: ED25519, scheme: ED25519, check: ed25519 },
    &Algorithm { key: RSA_ENCRYPTION, scheme: RSA_PKCS1_SHA256, check: pkcs1::<Sha256> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: RSA_PKCS1_SHA384, check: pkcs1::<Sha384> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: RSA_PKCS1_SHA512, check: pkcs1::<Sha512> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: BARE_RSA_SHA256, check: pkcs1::<Sha256> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: BARE_RSA_SHA384, check: pkcs1::<Sha384> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: BARE_RSA_SHA512, check: pkcs1::<Sha512> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: RSA_PSS_SHA256, check: pss::<Sha256> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: RSA_PSS_SHA384, check: pss::<Sha384> },
    &Algorithm { key: RSA_ENCRYPTION, scheme: RSA_PSS_SHA512, check: pss::<Sha512> },
    &Algorithm { key: ML_DSA_44, scheme: ML_DSA_44, check: ml_dsa::<MlDsa44> },
    &Algorithm { key: ML_DSA_65, scheme: ML_DSA_65, check: ml_dsa::<MlDsa65> },
    &Algorithm { key: ML_DSA_87, scheme: ML_DSA_87, check: ml_dsa::<MlDsa87> },
];

#[derive(Debug)]
struct Algorithm {
    key: AlgorithmIdentifier,
    scheme: AlgorithmIdentifier,
    /// Gives `Some` only if the signature holds.
    check: fn(Signed) -> Option<()>,
}

struct Signed<'a> {
    key: &'a [u8],
    message: &'a [u8],
    signature: &'a [u8],
}

impl SignatureVerificationAlgorithm for Algorithm {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        (self.check)(Signed { key, message, signature }).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.key
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.scheme
    }
}

macro_rules! ecdsa {
    ($name:ident, $curve:ident) => {
        fn $name<Hash: Digest>(signed: Signed) -> Option<()> {
            let key = $curve::ecdsa::VerifyingKey::from_sec1_bytes(signed.key).ok()?;
            let signature = $curve::ecdsa::Signature::from_der(signed.signature).ok()?;
            key.verify_prehash(&Hash::digest(signed.message), &signature).ok()
        }
    };
}
ecdsa!(on_p256, p256);
ecdsa!(on_p384, p384);
ecdsa!(on_p521, p521);

fn ed25519(signed: Signed) -> Option<()> {
    let key = ed25519_dalek::VerifyingKey::try_from(signed.key).ok()?;
    key.verify_strict(signed.message, &signed.signature.try_into().ok()?).ok()
}

fn rsa_key(bytes: &[u8]) -> Option<PublicKey> {
    PublicKey::from_pkcs1_der(bytes).ok().filter(|key| RSA_BITS.contains(&key.n().bit_width()))
}

fn pkcs1<Hash: Digest + AssociatedOid>(signed: Signed) -> Option<()> {
    rsa_key(signed.key)?.verify(Pkcs1v15Sign::new::<Hash>(), &Hash::digest(signed.message), signed.signature).ok()
}

fn pss<Hash: Digest + FixedOutputReset>(signed: Signed) -> Option<()> {
    rsa_key(signed.key)?.verify(Pss::<Hash>::new(), &Hash::digest(signed.message), signed.signature).ok()
}

fn ml_dsa<Size: MlDsaParams>(signed: Signed) -> Option<()> {
    let key = ml_dsa::VerifyingKey::<Size>::decode(signed.key.try_into().ok()?);
    key.verify_with_context(signed.message, &[], &signed.signature.try_into().ok()?).then_some(())
}
