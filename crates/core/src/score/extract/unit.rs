//! The unit that follows a number, and how units of one kind convert into each other.

use super::token::{self, Kind, Token};

/// What a unit measures. Months have no fixed length, so they don't convert into days.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Time,
    Calendar,
    MetricLength,
    ImperialLength,
    MetricMass,
    ImperialMass,
    MetricVolume,
    ImperialVolume,
    Money,
    Share,
}

/// Each unit's spellings, its family, and its size in the smallest unit of that family.
const UNITS: &[(&[&str], Family, u32)] = &[
    (&["second", "seconds", "sec", "secs"], Family::Time, 1),
    (&["minute", "minutes", "min", "mins"], Family::Time, 60),
    (&["hour", "hours", "hr", "hrs", "h"], Family::Time, 3600),
    (&["day", "days"], Family::Time, 86_400),
    (&["week", "weeks"], Family::Time, 604_800),
    (&["month", "months"], Family::Calendar, 1),
    (&["year", "years"], Family::Calendar, 12),
    (&["mm", "millimeter", "millimeters", "millimetre", "millimetres"], Family::MetricLength, 1),
    (&["cm", "centimeter", "centimeters", "centimetre", "centimetres"], Family::MetricLength, 10),
    (&["m", "meter", "meters", "metre", "metres"], Family::MetricLength, 1000),
    (&["km", "kilometer", "kilometers", "kilometre", "kilometres"], Family::MetricLength, 1_000_000),
    (&["inch", "inches"], Family::ImperialLength, 1),
    (&["foot", "feet", "ft"], Family::ImperialLength, 12),
    (&["yard", "yards", "yd"], Family::ImperialLength, 36),
    (&["mile", "miles"], Family::ImperialLength, 63_360),
    (&["g", "gram", "grams"], Family::MetricMass, 1),
    (&["kg", "kilogram", "kilograms"], Family::MetricMass, 1000),
    (&["oz", "ounce", "ounces"], Family::ImperialMass, 1),
    (&["lb", "lbs", "pound", "pounds"], Family::ImperialMass, 16),
    (&["ml", "milliliter", "milliliters", "millilitre", "millilitres"], Family::MetricVolume, 1),
    (&["l", "liter", "liters", "litre", "litres"], Family::MetricVolume, 1000),
    (&["cup", "cups"], Family::ImperialVolume, 1),
    (&["pint", "pints"], Family::ImperialVolume, 2),
    (&["quart", "quarts"], Family::ImperialVolume, 4),
    (&["gallon", "gallons"], Family::ImperialVolume, 16),
    (&["cent", "cents", "¢"], Family::Money, 1),
    (&["dollar", "dollars", "euro", "euros"], Family::Money, 100),
    (&["%", "percent", "percentage"], Family::Share, 1),
];

const MILE: Measure = Measure { family: Family::ImperialLength, size: 63_360 };
const KILOMETRE: Measure = Measure { family: Family::MetricLength, size: 1_000_000 };
const HOUR: Measure = Measure { family: Family::Time, size: 3600 };

/// A unit of measurement, such as the minute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measure {
    family: Family,
    /// How many of its family's smallest unit it holds.
    pub size: u32,
}

impl Measure {
    pub fn of(token: &Token) -> Option<Self> {
        UNITS.iter().find(|(names, ..)| token.is_any(names)).map(|&(_, family, size)| Self { family, size })
    }

    pub fn is_share(self) -> bool {
        self.family == Family::Share
    }

    pub fn converts_to(self, other: Self) -> bool {
        self.family == other.family
    }

    /// What a bare number is measured in, if it restates an amount of this unit: the 0.25 of "0.25, or 25%", and the
    /// 1.50 of "$1.50 (150 cents)".
    pub fn unwritten_whole(self) -> Option<Self> {
        (self.size == 1 && matches!(self.family, Family::Share | Family::Money)).then_some(Self { size: 100, ..self })
    }
}

/// A measure or a rate: "miles", "miles per hour".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    pub measure: Measure,
    pub per: Option<Measure>,
}

impl Unit {
    /// The unit that the tokens begin with.
    pub fn first(tokens: &[Token]) -> Option<Self> {
        let (first, rest) = tokens.split_first()?;
        if first.is_any(&["mph", "kph"]) {
            return Some(Self { measure: if first.is("mph") { MILE } else { KILOMETRE }, per: Some(HOUR) });
        }
        let divisor = token::after_phrase(rest, &[&["per"], &["/"], &["an"], &["a"]]).and_then(<[Token]>::first);
        Some(Self { measure: Measure::of(first)?, per: divisor.and_then(Measure::of) })
    }
}

/// The words after a number that may say what it counts: "face masks" in "12 face masks every day".
pub fn counted<'t, 'a>(after: &'t [Token<'a>]) -> &'t [Token<'a>] {
    const LONGEST_NAME: usize = 3;
    #[rustfmt::skip]
    const GRAMMAR: &[&str] = &[
        "a", "an", "the", "of", "in", "on", "at", "to", "for", "from", "by", "with", "per", "each", "every", "and", "or",
        "than", "that", "is", "are", "was", "were", "do", "does", "did", "has", "have", "had", "will", "would", "can",
        "could", "should", "must", "if", "after", "before", "when", "as", "he", "she", "it", "they",
    ];
    let is_in_name = |token: &&Token| token.kind == Kind::Word && !token.is_any(GRAMMAR);
    &after[..after.iter().take(LONGEST_NAME).take_while(is_in_name).count()]
}
