//! What each LaTeX command means for the text of an answer.

/// What to do with a command.
pub enum Meaning {
    /// Its argument is a marked answer.
    Box,
    /// Its argument is bold.
    Bold,
    /// Its argument is ordinary text.
    Style,
    /// Its first argument is a setting, such as a colour, and is left out.
    Setting,
    /// It stands for this text.
    Text(&'static str),
    /// It is mathematics, such as `\sqrt`, and stays.
    Mathematics,
}

/// The meaning of the command `\name`.
pub fn meaning(name: &str) -> Meaning {
    match name {
        "boxed" | "fbox" | "framebox" => Meaning::Box,
        "textbf" | "mathbf" | "boldsymbol" | "bm" => Meaning::Bold,
        "text" | "textit" | "textrm" | "texttt" | "textsf" | "textnormal" | "mathrm" | "mathit" | "mathsf"
        | "mathtt" | "mbox" | "emph" | "underline" | "operatorname" | "num" => Meaning::Style,
        "begin" | "end" | "color" | "textcolor" | "hspace" | "tag" | "label" => Meaning::Setting,
        _ => text(name).map_or(Meaning::Mathematics, Meaning::Text),
    }
}

fn text(name: &str) -> Option<&'static str> {
    Some(match name {
        "(" | ")" | "[" | "]" | "$" | "!" | "left" | "right" | "big" | "Big" | "bigl" | "bigr" => "",
        "displaystyle" | "large" | "Large" | "bf" | "rm" | "euro" | "pounds" | "textdollar" => "",
        " " | "," | ";" | ":" | "quad" | "qquad" | "therefore" | "checkmark" => " ",
        "\\" | "\n" | "newline" => "\n",
        "frac" | "dfrac" | "tfrac" | "cfrac" => r"\frac",
        "*" | "times" | "cdot" | "ast" => "×",
        "div" => "÷",
        "pm" | "mp" => "±",
        "approx" | "sim" | "simeq" => "≈",
        "le" | "leq" | "leqslant" => "≤",
        "ge" | "geq" | "geqslant" => "≥",
        "ne" | "neq" => "≠",
        "to" | "rightarrow" | "Rightarrow" | "implies" | "Longrightarrow" => "→",
        "dots" | "ldots" | "cdots" => "…",
        "circ" | "degree" => "°",
        "mu" => " μ",
        "Omega" => " Ω",
        "%" => "%",
        "&" => "&",
        "#" => "#",
        "_" => "_",
        "\"" => "\"",
        "{" => "[",
        "}" => "]",
        _ => return None,
    })
}
