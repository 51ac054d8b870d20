//! The parameters of a request.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::http::Refusal;

pub struct Query(BTreeMap<String, String>);

impl Query {
    /// Refuses a parameter that is not among the `known` ones, or that comes twice.
    pub fn parse(text: &str, known: &[&str]) -> Result<Self, Refusal> {
        let decode = |text: &str| {
            let decoded =
                percent_decode_str(&text.replace('+', " ")).decode_utf8().map(String::from);
            decoded.map_err(|_| Refusal::bad_request("a parameter is not UTF-8"))
        };
        let mut values = BTreeMap::new();
        for pair in text.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = decode(name)?;
            if !known.contains(&&*name) {
                let known = known.join(", ");
                return Err(Refusal::bad_request(format!(
                    "{name:?} is no parameter here; there are {known}"
                )));
            }
            if values.insert(name.clone(), decode(value)?).is_some() {
                return Err(Refusal::bad_request(format!("{name} is given twice")));
            }
        }
        Ok(Self(values))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// `meaning` completes "NAME must be".
    pub fn number(&self, name: &str, meaning: &str) -> Result<u64, Refusal> {
        let number = self.text(name).and_then(|text| text.parse().ok());
        number.ok_or_else(|| Refusal::bad_request(format!("{name} must be {meaning}")))
    }

    pub fn time(&self, name: &str) -> Result<u64, Refusal> {
        self.number(name, "a whole number of nanoseconds on perf's clock")
    }
}
