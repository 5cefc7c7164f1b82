//! The metrics of one scrape. They are gathered afresh each time, so nothing that is gone leaves a series behind.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

pub type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
pub struct Exposition(BTreeMap<String, Family>);

#[derive(Debug)]
struct Family {
    help: &'static str,
    is_counter: bool,
    series: BTreeMap<Labels, f64>,
}

/// Adds series that have some labels in common. Values for the same series add up.
pub struct Scope<'a> {
    exposition: &'a mut Exposition,
    labels: Labels,
}

impl Exposition {
    pub fn unlabelled(&mut self) -> Scope<'_> {
        Scope { exposition: self, labels: Labels::new() }
    }

    pub fn resource(&mut self, namespace: &str, name: &str) -> Scope<'_> {
        Scope { exposition: self, labels: vec![("namespace", namespace.into()), ("name", name.into())] }
    }

    /// Encodes the metrics as OpenMetrics text.
    pub fn render(self) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

impl Scope<'_> {
    pub fn with(&mut self, more: &[(&'static str, &str)]) -> Scope<'_> {
        let more = more.iter().map(|(key, value)| (*key, String::from(*value)));
        Scope { exposition: self.exposition, labels: self.labels.iter().cloned().chain(more).collect() }
    }

    pub fn gauge(&mut self, name: &str, help: &'static str, value: impl Into<f64>) {
        self.add(name, help, false, value.into());
    }

    /// The encoder appends `_total` to `name`.
    pub fn counter(&mut self, name: &str, help: &'static str, value: impl Into<f64>) {
        self.add(name, help, true, value.into());
    }

    fn add(&mut self, name: &str, help: &'static str, is_counter: bool, value: f64) {
        let family = self.exposition.0.entry(name.into()).or_insert(Family { help, is_counter, series: [].into() });
        *family.series.entry(self.labels.clone()).or_default() += value;
    }
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Family { help, is_counter, series }) in &self.0 {
            let kind = if *is_counter { MetricType::Counter } else { MetricType::Gauge };
            let mut family = encoder.encode_descriptor(name, &format!("{help}."), None, kind)?;
            for (labels, value) in series {
                let encoder = family.encode_family(labels)?;
                match (is_counter, *value as i64 as f64 == *value) {
                    (true, true) => ConstCounter::new(*value as u64).encode(encoder)?,
                    (true, false) => ConstCounter::new(*value).encode(encoder)?,
                    (false, true) => ConstGauge::new(*value as i64).encode(encoder)?,
                    (false, false) => ConstGauge::new(*value).encode(encoder)?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_users_text_stays_inside_its_label() {
        let mut exposition = super::Exposition::default();
        let mut scope = exposition.resource("prod", "db");
        scope.with(&[("zone", "a\"} 1\n\\")]).gauge("size", "Its size", 1.5);
        scope.counter("passes", "Passes", 2);
        scope.counter("passes", "Passes", 3);
        let text = exposition.render();
        assert!(text.contains(r#"size{namespace="prod",name="db",zone="a\"} 1\n\\"} 1.5"#), "{text}");
        assert!(text.contains("passes_total{namespace=\"prod\",name=\"db\"} 5\n"), "{text}");
    }
}
