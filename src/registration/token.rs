//! An RFC 3161 token: CMS signed data (RFC 5652) around a TSTInfo, checked offline.

use std::{path::Path, time::Duration};

use der::{Decode, Reader, SliceReader, asn1::AnyRef};
use rustls_pki_types::{CertificateDer, UnixTime, pem::PemObject};
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage};

use crate::{Error, Result, input, journal::Digest};

/// Object identifiers, as DER spells their values.
pub const SHA256: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x02\x01";
const SHA384: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x02\x02";
const SHA512: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x02\x03";
const TST_INFO: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x10\x01\x04";
const CONTENT_TYPE: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x03";
const MESSAGE_DIGEST: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x04";
const TIME_STAMPING: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x08";
/// The tags of an INTEGER, of a SET, and of the optional `[0]` that holds certificates or signed attributes.
const INTEGER: u8 = 0x02;
const SET: u8 = 0x31;
const FIRST_OPTION: u8 = 0xa0;
const MAX_CERTIFICATES: usize = 16;
const MALFORMED: &str = "it is not an RFC 3161 token";

type Checked<T> = std::result::Result<T, &'static str>;

/// The certificates that a reader trusts to vouch for a timestamp's authority.
#[derive(Debug, Clone, Default)]
pub struct Roots(Vec<CertificateDer<'static>>);

impl Roots {
    /// Adds the certificates of a PEM file, or the one of a DER file.
    pub fn add(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let hint = "give the authority's root certificate, in PEM or DER";
        let bytes = input::read_bytes(path, 16 << 20)?;
        let found = match input::decode(path, &bytes) {
            Ok(text) => CertificateDer::pem_slice_iter(text.as_bytes())
                .collect::<std::result::Result<_, _>>()
                .unwrap_or_default(),
            Err(_) => vec![CertificateDer::from(bytes)],
        };
        if found.is_empty() || found.iter().any(|root| webpki::anchor_from_trusted_cert(root).is_err()) {
            return Err(Error::new("the file holds no certificate, or a damaged one").at(path, None).hint(hint));
        }
        self.0.extend(found);
        Ok(())
    }
}

/// A token that is for the hash that it should be for.
#[derive(Debug, Clone)]
pub struct Token {
    pub time: jiff::Timestamp,
    pub nonce: Option<Vec<u8>>,
    certificates: Vec<CertificateDer<'static>>,
    /// Which of those made the signature; none if this program knows no such algorithm.
    signer: Option<usize>,
}

/// The value of one DER element.
fn value(element: &[u8]) -> Checked<&[u8]> {
    AnyRef::from_der(element).map(AnyRef::value).map_err(|_| MALFORMED)
}

/// The elements within one, each whole.
pub fn fields(element: &[u8]) -> Checked<Vec<&[u8]>> {
    let mut reader = SliceReader::new(value(element)?).map_err(|_| MALFORMED)?;
    let mut found = Vec::new();
    while !reader.is_finished() {
        found.push(reader.tlv_bytes().map_err(|_| MALFORMED)?);
    }
    Ok(found)
}

/// The element that these indexes lead to.
fn at<'a>(element: &'a [u8], path: &[usize]) -> Checked<&'a [u8]> {
    path.iter().try_fold(element, |element, &index| fields(element)?.get(index).copied().ok_or(MALFORMED))
}

impl Token {
    pub fn parse(bytes: &[u8], hash: Digest) -> Checked<Self> {
        let signed_data = fields(at(bytes, &[1, 0])?)?;
        let &[_version, _digests, content, ref options @ .., signers] = &signed_data[..] else { return Err(MALFORMED) };
        let info = value(at(content, &[1, 0])?)?;
        let &[_version, _policy, imprint, _serial, time, ref rest @ ..] = &fields(info)?[..] else {
            return Err(MALFORMED);
        };
        if value(at(content, &[0])?)? != TST_INFO {
            return Err(MALFORMED);
        }
        if value(at(imprint, &[0, 0])?)? != SHA256 || value(at(imprint, &[1])?)? != hash.as_bytes() {
            return Err("it is for something else");
        }
        let listed =
            options.iter().find(|option| option[0] == FIRST_OPTION).map(|listed| fields(listed)).transpose()?;
        let certificates = listed.into_iter().flatten().take(MAX_CERTIFICATES).map(|one| one.to_vec().into()).collect();
        let nonce =
            rest.iter().find(|field| field[0] == INTEGER).map(|nonce| value(nonce).map(<[u8]>::to_vec)).transpose()?;
        let mut token = Self { time: read_time(value(time)?).ok_or(MALFORMED)?, nonce, certificates, signer: None };
        token.signer = token.find_signer(at(signers, &[0])?, info)?;
        Ok(token)
    }

    /// The signature is over attributes, of which one is the hash of `info`.
    fn find_signer(&self, signer: &[u8], info: &[u8]) -> Checked<Option<usize>> {
        let &[_version, _id, algorithm, attributes, _scheme, signature, ..] = &fields(signer)?[..] else {
            return Err(MALFORMED);
        };
        let attribute = |kind: &[u8]| {
            let is_wanted = |attribute: &&[u8]| at(attribute, &[0]).and_then(value) == Ok(kind);
            value(at(fields(attributes)?.into_iter().find(is_wanted).ok_or(MALFORMED)?, &[1, 0])?)
        };
        let hash = match value(at(algorithm, &[0])?)? {
            SHA256 => Sha256::digest(info).to_vec(),
            SHA384 => Sha384::digest(info).to_vec(),
            SHA512 => Sha512::digest(info).to_vec(),
            _ => return Ok(None),
        };
        if attributes[0] != FIRST_OPTION || attribute(CONTENT_TYPE)? != TST_INFO || attribute(MESSAGE_DIGEST)? != hash {
            return Err("its content was changed after it was signed");
        }
        let message = [&[SET], &attributes[1..]].concat();
        let signature = value(signature)?;
        let signs = |certificate: &CertificateDer| {
            let verifies = |key: EndEntityCert| {
                ALL_VERIFICATION_ALGS.iter().any(|scheme| key.verify_signature(*scheme, &message, signature).is_ok())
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
    pub fn check_authority(&self, roots: &Roots) -> std::result::Result<(), String> {
        let certificate = &self.certificates[self.check_usable()?];
        if roots.0.is_empty() {
            return Err("no root was given for its authority".into());
        }
        if roots.0.contains(certificate) {
            return Ok(());
        }
        let anchors: Vec<_> = roots.0.iter().flat_map(webpki::anchor_from_trusted_cert).collect();
        let time = UnixTime::since_unix_epoch(Duration::from_secs(self.time.as_second().try_into().unwrap_or(0)));
        let chain = |signer: EndEntityCert| {
            let verify = |anchors, others, usage| {
                signer.verify_for_usage(ALL_VERIFICATION_ALGS, anchors, others, time, usage, None, None).map(drop)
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

/// A GeneralizedTime, to the second.
fn read_time(bytes: &[u8]) -> Option<jiff::Timestamp> {
    let seconds = str::from_utf8(bytes).ok()?.strip_suffix('Z')?.split('.').next()?;
    jiff::Timestamp::strptime("%Y%m%d%H%M%S%z", format!("{seconds}+0000")).ok()
}
