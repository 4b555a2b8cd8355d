//! The ASN.1 types of RFC 3161, and those of RFC 5652 that a token is wrapped in. The names are the RFCs'.

use der::{
    DecodeValue, EncodeValue, FixedTag, Header, Length, Reader, Sequence, SliceReader, Tag, TagNumber, Writer,
    asn1::{AnyRef, ObjectIdentifier, OctetStringRef},
};

/// Defines a type for an element whose tag is checked, and whose content is kept as it is. Authorities don't all sort
/// their sets, and give fractions of seconds, both of which `der`'s own types refuse.
macro_rules! raw_element {
    ($(#[$doc:meta])* $name:ident = $tag:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'a>(pub &'a [u8]);

        impl FixedTag for $name<'_> {
            const TAG: Tag = $tag;
        }

        impl<'a> DecodeValue<'a> for $name<'a> {
            type Error = der::Error;

            fn decode_value<R: Reader<'a>>(reader: &mut R, header: Header) -> der::Result<Self> {
                reader.read_slice(header.length()).map(Self)
            }
        }

        impl EncodeValue for $name<'_> {
            fn value_len(&self) -> der::Result<Length> {
                self.0.len().try_into()
            }

            fn encode_value(&self, writer: &mut impl Writer) -> der::Result<()> {
                writer.write(self.0)
            }
        }
    };
}

raw_element!(RawInteger = Tag::Integer);
raw_element!(RawSequence = Tag::Sequence);
raw_element!(RawSet = Tag::Set);
raw_element!(RawTime = Tag::GeneralizedTime);
raw_element!(
    /// `[0]`
    Field0 = Tag::ContextSpecific { constructed: true, number: TagNumber(0) }
);
raw_element!(
    /// `[1]`
    Field1 = Tag::ContextSpecific { constructed: true, number: TagNumber(1) }
);

/// The members of a set with this content, each as whole DER.
pub fn members(content: &[u8]) -> der::Result<Vec<&[u8]>> {
    let mut reader = SliceReader::new(content)?;
    let mut found = Vec::new();
    while !reader.is_finished() {
        found.push(reader.tlv_bytes()?);
    }
    Ok(found)
}

#[derive(Sequence)]
pub struct TimeStampReq<'a> {
    pub version: u8,
    pub message_imprint: MessageImprint<'a>,
    pub nonce: RawInteger<'a>,
    pub cert_req: bool,
}

#[derive(Sequence)]
pub struct TimeStampResp<'a> {
    pub status: RawSequence<'a>,
    /// Only a response that grants the request has a token.
    pub time_stamp_token: Option<RawSequence<'a>>,
}

/// A token.
#[derive(Sequence)]
pub struct ContentInfo<'a> {
    pub content_type: ObjectIdentifier,
    #[asn1(context_specific = "0")]
    pub content: SignedData<'a>,
}

#[derive(Sequence)]
pub struct SignedData<'a> {
    pub version: RawInteger<'a>,
    pub digest_algorithms: RawSet<'a>,
    pub encap_content_info: EncapsulatedContentInfo<'a>,
    pub certificates: Option<Field0<'a>>,
    pub crls: Option<Field1<'a>>,
    pub signer_infos: RawSet<'a>,
}

#[derive(Sequence)]
pub struct EncapsulatedContentInfo<'a> {
    pub e_content_type: ObjectIdentifier,
    /// The DER of a [`TstInfo`].
    #[asn1(context_specific = "0")]
    pub e_content: &'a OctetStringRef,
}

#[derive(Sequence)]
pub struct TstInfo<'a> {
    pub version: RawInteger<'a>,
    pub policy: AnyRef<'a>,
    pub message_imprint: MessageImprint<'a>,
    pub serial_number: RawInteger<'a>,
    pub gen_time: RawTime<'a>,
    pub accuracy: Option<RawSequence<'a>>,
    pub ordering: Option<bool>,
    pub nonce: Option<RawInteger<'a>>,
    pub tsa: Option<Field0<'a>>,
    pub extensions: Option<Field1<'a>>,
}

#[derive(Sequence)]
pub struct MessageImprint<'a> {
    pub hash_algorithm: AlgorithmIdentifier<'a>,
    pub hashed_message: &'a OctetStringRef,
}

#[derive(Sequence)]
pub struct AlgorithmIdentifier<'a> {
    pub algorithm: ObjectIdentifier,
    pub parameters: Option<AnyRef<'a>>,
}

#[derive(Sequence)]
pub struct SignerInfo<'a> {
    pub version: RawInteger<'a>,
    pub sid: AnyRef<'a>,
    pub digest_algorithm: AlgorithmIdentifier<'a>,
    pub signed_attrs: Field0<'a>,
    pub signature_algorithm: RawSequence<'a>,
    pub signature: &'a OctetStringRef,
    pub unsigned_attrs: Option<Field1<'a>>,
}

#[derive(Sequence)]
pub struct Attribute<'a> {
    pub attr_type: ObjectIdentifier,
    pub attr_values: RawSet<'a>,
}
