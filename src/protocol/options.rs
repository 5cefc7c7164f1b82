//! Reads fdbserver's options, which the orders give as `--name=value` or `--name=$VARIABLE`.

/// The prefix of the variables that stand for a node's labels, as in the official operator's pods.
pub const NODE_LABEL_PREFIX: &str = "NODE_LABEL_";

/// The name of the variable that an option's value is read from.
pub fn variable_in(option: &str) -> Option<&str> {
    option.split_once('=')?.1.strip_prefix('$')
}

/// The value of an option, however its name is spelt.
pub fn option_value<'a>(options: &'a [String], name: &str) -> Option<&'a str> {
    options.iter().find(|option| option_name(option) == name)?.split_once('=').map(|(_, value)| value)
}

/// An option's name in one spelling, as fdbserver treats `-` and `_` alike.
pub fn option_name(option: &str) -> String {
    option.trim_start_matches('-').split('=').next().unwrap_or_default().replace('-', "_").to_lowercase()
}
