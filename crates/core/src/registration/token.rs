//! An RFC 3161 token: CMS signed data (RFC 5652) around a TSTInfo, checked offline.

use der::{
    DateTime, Decode, Encode, Tag,
    asn1::{AnyRef, GeneralizedTime, ObjectIdentifier, OctetStringRef},
};
use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use webpki::{EndEntityCert, KeyUsage};

use super::asn1::{
    AlgorithmIdentifier, Attribute, ContentInfo, MessageImprint, RawInteger, RawSet, RawTime, SignerInfo, TimeStampReq,
    TimeStampResp, TstInfo, members,
};
use crate::journal::Digest;

const SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.1");
const SHA384: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.2");
const SHA512: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.3");
const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
const CONTENT_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.3");
const MESSAGE_DIGEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.4");
/// The purpose 1.3.6.1.5.5.7.3.8, as DER spells it.
const TIME_STAMPING: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x08";
const MAX_CERTIFICATES: usize = 16;
const MALFORMED: &str = "it is not an RFC 3161 token";

type Checked<T> = Result<T, &'static str>;

/// The RSA and elliptic-curve signatures that can be checked. The caller brings them, since the usual ones are in C.
pub type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

/// A token that is for the hash that it should be for.
#[derive(Debug, Clone)]
pub struct Token {
    pub time: DateTime,
    pub nonce: Option<Vec<u8>>,
    certificates: Vec<CertificateDer<'static>>,
    /// Which of the certificates made the signature; none if this program doesn't know the signature's hash.
    signer: Option<usize>,
    algorithms: Algorithms,
}

fn decode<'a, T: Decode<'a>>(bytes: &'a [u8]) -> Checked<T> {
    T::from_der(bytes).map_err(|_| MALFORMED)
}

fn first_member<'a, T: Decode<'a>>(set: RawSet<'a>) -> Checked<T> {
    decode(members(set.0).map_err(|_| MALFORMED)?.first().ok_or(MALFORMED)?)
}

impl Token {
    /// The request for a token for this hash. It asks for the authority's certificate too. `nonce` is a DER integer's content.
    pub fn request(hash: Digest, nonce: &[u8]) -> Vec<u8> {
        let encode = || {
            let hash_algorithm = AlgorithmIdentifier { algorithm: SHA256, parameters: Some(AnyRef::NULL) };
            let message_imprint =
                MessageImprint { hash_algorithm, hashed_message: OctetStringRef::new(hash.as_bytes())? };
            TimeStampReq { version: 1, message_imprint, nonce: RawInteger(nonce), cert_req: true }.to_der()
        };
        encode().expect("a hash and a nonce are far below DER's limits")
    }

    /// The token's bytes in an authority's response.
    pub fn in_response(response: &[u8]) -> Checked<Vec<u8>> {
        const NO_RESPONSE: &str = "its answer is not RFC 3161";
        let response = TimeStampResp::from_der(response).map_err(|_| NO_RESPONSE)?;
        response.time_stamp_token.ok_or("it rejected the request")?.to_der().map_err(|_| NO_RESPONSE)
    }

    /// Reads a token, and checks that it is for `hash` and that one of its certificates signed it.
    pub fn parse(bytes: &[u8], hash: Digest, algorithms: Algorithms) -> Checked<Self> {
        let signed = decode::<ContentInfo>(bytes)?.content;
        if signed.encap_content_info.e_content_type != TST_INFO {
            return Err(MALFORMED);
        }
        let content = signed.encap_content_info.e_content.as_bytes();
        let info: TstInfo = decode(content)?;
        let imprint = info.message_imprint;
        if imprint.hash_algorithm.algorithm != SHA256 || imprint.hashed_message.as_bytes() != hash.as_bytes() {
            return Err("it is for something else");
        }
        let listed = members(signed.certificates.map_or(&[], |set| set.0)).map_err(|_| MALFORMED)?;
        let mut token = Self {
            time: read_time(info.gen_time).ok_or(MALFORMED)?,
            nonce: info.nonce.map(|nonce| nonce.0.to_vec()),
            certificates: listed.into_iter().take(MAX_CERTIFICATES).map(|one| one.to_vec().into()).collect(),
            signer: None,
            algorithms,
        };
        token.signer = token.find_signer(&first_member(signed.signer_infos)?, content)?;
        Ok(token)
    }

    /// The signature is over a set of attributes, of which one is the hash of `content`.
    fn find_signer(&self, signer: &SignerInfo, content: &[u8]) -> Checked<Option<usize>> {
        let hash = match signer.digest_algorithm.algorithm {
            SHA256 => Sha256::digest(content).to_vec(),
            SHA384 => Sha384::digest(content).to_vec(),
            SHA512 => Sha512::digest(content).to_vec(),
            _ => return Ok(None),
        };
        let attributes = members(signer.signed_attrs.0).map_err(|_| MALFORMED)?;
        let values_of = |kind: ObjectIdentifier| {
            let mut decoded = attributes.iter().flat_map(|bytes| decode::<Attribute>(bytes));
            decoded.find(|attribute| attribute.attr_type == kind).map(|found| found.attr_values).ok_or(MALFORMED)
        };
        let signed_type: ObjectIdentifier = first_member(values_of(CONTENT_TYPE)?)?;
        let signed_hash: &OctetStringRef = first_member(values_of(MESSAGE_DIGEST)?)?;
        if signed_type != TST_INFO || signed_hash.as_bytes() != hash {
            return Err("its content was changed after it was signed");
        }
        let message = RawSet(signer.signed_attrs.0).to_der().map_err(|_| MALFORMED)?;
        let signature = signer.signature.as_bytes();
        let signs = |certificate: &CertificateDer| {
            let verifies = |key: EndEntityCert| {
                self.algorithms.iter().any(|scheme| key.verify_signature(*scheme, &message, signature).is_ok())
            };
            EndEntityCert::try_from(certificate).is_ok_and(verifies)
        };
        self.certificates.iter().position(signs).map(Some).ok_or("none of its certificates verifies its signature")
    }

    /// Refuses a token that no reader could check.
    pub fn check_usable(&self) -> Checked<usize> {
        self.signer.ok_or("it is signed with a hash other than SHA-256, SHA-384 and SHA-512")
    }

    /// Whether the signer is one of `roots`, or has a chain to one that was valid for timestamps at the token's time.
    pub fn check_authority(&self, roots: &[CertificateDer]) -> Result<(), String> {
        let certificate = &self.certificates[self.check_usable()?];
        if roots.is_empty() {
            return Err("no root was given for its authority".into());
        }
        if roots.contains(certificate) {
            return Ok(());
        }
        let anchors: Vec<_> = roots.iter().flat_map(webpki::anchor_from_trusted_cert).collect();
        let time = UnixTime::since_unix_epoch(self.time.unix_duration());
        let chain = |signer: EndEntityCert| {
            let verify = |anchors, others, usage| {
                signer.verify_for_usage(self.algorithms, anchors, others, time, usage, None, None).map(drop)
            };
            // The signer must name the purpose, and its issuers needn't. Alone, it may lack only an issuer.
            match verify(&[], &[], KeyUsage::required(TIME_STAMPING)) {
                Err(webpki::Error::UnknownIssuer) => {
                    verify(&anchors, &self.certificates, KeyUsage::required_if_present(TIME_STAMPING))
                }
                alone => alone,
            }
        };
        EndEntityCert::try_from(certificate).and_then(chain).map_err(|error| match error {
            webpki::Error::UnknownIssuer => "none of your roots vouches for its authority".into(),
            webpki::Error::RequiredEkuNotFoundContext(_) => "its authority's certificate is not for timestamps".into(),
            other => format!("its authority's certificates are not valid for it ({other})"),
        })
    }
}

/// A GeneralizedTime, without its fraction of a second.
fn read_time(time: RawTime) -> Option<DateTime> {
    let seconds = str::from_utf8(time.0).ok()?.strip_suffix('Z')?.split('.').next()?;
    let whole = format!("{seconds}Z");
    let time: GeneralizedTime = AnyRef::new(Tag::GeneralizedTime, whole.as_bytes()).ok()?.decode_as().ok()?;
    Some(time.to_date_time())
}
