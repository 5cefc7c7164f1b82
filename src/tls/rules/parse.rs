//! The grammar of peer rules. It accepts exactly what fdbserver does, which is less than RFC 4514.

use std::ops::Range;

use openssl::nid::Nid;

use super::{Alternative, Clause, Comparison, Rules, Scope};
use crate::problem::{Reason, shorten};
use crate::tls::{Finding, Input};

const FIELDS: [(&str, Nid); 9] = [
    ("C", Nid::COUNTRYNAME),
    ("CN", Nid::COMMONNAME),
    ("L", Nid::LOCALITYNAME),
    ("ST", Nid::STATEORPROVINCENAME),
    ("O", Nid::ORGANIZATIONNAME),
    ("OU", Nid::ORGANIZATIONALUNITNAME),
    ("UID", Nid::USERID),
    ("DC", Nid::DOMAINCOMPONENT),
    ("subjectAltName", Nid::SUBJECT_ALT_NAME),
];

impl Rules {
    pub fn parse(text: &str) -> Result<Self, Finding> {
        if let Some(at) = text.find("\\|") {
            return Err(invalid(text, at..at + 2, "an escaped | makes fdbserver hang; write \\7C"));
        }
        let mut alternatives = Vec::new();
        let mut start = 0;
        for part in text.split('|') {
            alternatives.push(alternative(text, start..start + part.len())?);
            start += part.len() + 1;
        }
        Ok(Self { text: text.into(), alternatives })
    }
}

fn invalid(text: &str, span: Range<usize>, why: &str) -> Finding {
    let clause = shorten(&text.get(span.clone()).unwrap_or_default().replace('\n', "\\n"), 120);
    let help = "Clauses look like S.CN=db or S.subjectAltName<=DNS:.svc; join them with , (and) or | (or).";
    Finding::new(Input::Rules, Reason::PeerRulesInvalid, format!("clause `{clause}` does not parse: {why}"), help)
        .at(Some(span))
}

fn alternative(text: &str, whole: Range<usize>) -> Result<Alternative, Finding> {
    let mut alternative = Alternative::default();
    let mut start = whole.start;
    while start < whole.end {
        let span = start..start + clause_length(&text.as_bytes()[start..whole.end]);
        let fail = |why: &str| invalid(text, span.clone(), why);
        let (term, value) = text[span.clone()]
            .split_once('=')
            .ok_or_else(|| fail("it has no = (a comma inside a value is written \\,)"))?;
        if term.starts_with("Check.") {
            match (term, value) {
                ("Check.Valid", "0") => alternative.skips_verification = Some(span.clone()),
                ("Check.Valid", "1") => alternative.skips_verification = None,
                // fdbserver parses Check.Unexpired and then never reads it.
                ("Check.Unexpired", "0" | "1") => {}
                _ => return Err(fail("only Check.Valid and Check.Unexpired exist, and they take 0 or 1")),
            }
        } else {
            let (scope, field, comparison) = parse_term(term).map_err(fail)?;
            let value = unescape(value.as_bytes()).map_err(fail)?;
            alternative.clauses.push(Clause { span: span.clone(), scope, field, comparison, value });
        }
        start = span.end + 1;
    }
    Ok(alternative)
}

/// Up to the first comma that is not escaped.
fn clause_length(bytes: &[u8]) -> usize {
    let mut escaped = false;
    for (index, byte) in bytes.iter().enumerate() {
        if *byte == b',' && !escaped {
            return index;
        }
        escaped = *byte == b'\\' && !escaped;
    }
    bytes.len()
}

fn parse_term(term: &str) -> Result<(Scope, Nid, Comparison), &'static str> {
    if term.contains(char::is_whitespace) {
        return Err("white space is not allowed after a comma or before the =");
    }
    let (term, comparison) = match (term.strip_suffix('>'), term.strip_suffix('<')) {
        (Some(term), _) => (term, Comparison::Prefix),
        (_, Some(term)) => (term, Comparison::Suffix),
        _ => (term, Comparison::Exact),
    };
    let (scope, field) = match term.split_once('.') {
        None => (Scope::Subject, term),
        Some(("S" | "Subject", field)) => (Scope::Subject, field),
        Some(("I" | "Issuer", field)) => (Scope::Issuer, field),
        Some(("R" | "Root", field)) => (Scope::Root, field),
        Some(_) => return Err("the part before the dot must be S, Subject, I, Issuer, R or Root"),
    };
    let known = FIELDS.iter().find(|(name, _)| *name == field);
    let (_, field) = known.ok_or("the field must be C, CN, L, ST, O, OU, UID, DC or subjectAltName")?;
    Ok((scope, *field, comparison))
}

fn unescape(mut rest: &[u8]) -> Result<Vec<u8>, &'static str> {
    match rest.first() {
        None => return Err("the value is empty"),
        Some(b'#' | b' ') => return Err("a value cannot start with # or a space unless that is escaped"),
        Some(_) => {}
    }
    let mut value = Vec::new();
    loop {
        let (byte, used) = match rest {
            [] => return Ok(value),
            [b' '] => return Err("the value ends in a space"),
            [b'\\', special, ..] if b" \"#+,;<=>\\".contains(special) => (*special, 2),
            [b'\\', tail @ ..] => {
                let decoded = tail.get(..2).and_then(|digits| hex::decode(digits).ok()?.pop());
                (decoded.ok_or("a \\ must be followed by a special character or two hexadecimal digits")?, 3)
            }
            [b';', ..] => return Err("; does not separate alternatives here, | does"),
            [b'"' | b'+' | b'<' | b'>' | 0, ..] => return Err("\", +, < and > must be escaped with \\ in a value"),
            [byte, ..] => (*byte, 1),
        };
        value.push(byte);
        rest = &rest[used..];
    }
}
