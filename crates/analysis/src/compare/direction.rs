//! Whether a compared score is better when it is higher or when it is lower.

use super::{Options, Placed};
use crate::direction::by_name;
use sealrun_core::plan::Better;

/// The user's word comes first, then what the sides record, and then the name. None if the sides disagree.
pub fn of(pair: [Placed; 2], names: [&str; 2], options: &Options) -> Option<Better> {
    let told = |list: &[String]| list.iter().any(|name| names.contains(&name.as_str()));
    if told(&options.lower_is_better) {
        return Some(Better::Lower);
    }
    if told(&options.higher_is_better) {
        return Some(Better::Higher);
    }
    let recorded = [0, 1].map(|n| pair[n].1.better.get(names[n]).copied());
    let known = if recorded == [None, None] { names.map(by_name) } else { recorded.map(Option::flatten) };
    match known {
        [Some(a), Some(b)] if a != b => None,
        [a, b] => a.or(b),
    }
}

/// The same for a score that many sides have under one name.
pub fn of_all(sides: &[Placed], name: &str, options: &Options) -> Option<Better> {
    let telling =
        sides.iter().find(|(_, side)| side.better.get(name).is_some_and(Option::is_some)).unwrap_or(&sides[0]);
    let mut known = sides.iter().map(|&side| of([*telling, side], [name, name], options));
    let first = known.next()?;
    first.filter(|_| known.all(|other| other == first))
}
