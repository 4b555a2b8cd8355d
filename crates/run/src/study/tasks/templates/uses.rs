//! Finding how a template uses each value, and writing the filter of that [`Use`] after it.

use std::collections::HashMap;

use minijinja::{
    Error,
    machinery::{
        ast::{BinOpKind, CallArg, CompareOpKind, Expr, Stmt, UnaryOpKind},
        parse, parse_expr,
    },
    syntax::SyntaxConfig,
    value::ValueKind,
};

use super::reading::Use;

/// Jinja's filters that take text and give text.
const TEXT_FILTERS: [&str; 8] = ["string", "lower", "upper", "title", "capitalize", "trim", "replace", "indent"];
/// Jinja's filters that take a number and give one.
const NUMBER_FILTERS: [&str; 4] = ["int", "float", "abs", "round"];
/// Jinja's other filters that take a list.
const LIST_FILTERS: [&str; 12] =
    ["first", "last", "list", "sort", "reverse", "unique", "min", "max", "sum", "map", "select", "reject"];

pub fn convert_template(source: &str, syntax: SyntaxConfig) -> Result<String, Error> {
    let mut uses = Uses::default();
    uses.statement(&parse(source, "<string>", syntax)?);
    Ok(uses.write_into(source))
}

pub fn convert_condition(source: &str) -> Result<String, Error> {
    let mut uses = Uses::default();
    uses.expression(&parse_expr(source)?, Some(Use::Condition));
    Ok(uses.write_into(source))
}

#[derive(Default)]
struct Uses {
    /// Each filter or bracket, with the offset in the source that it goes to.
    filters: Vec<(usize, String)>,
    /// The template's own variables, each with the path of the field that it stands for, or an empty one.
    locals: HashMap<String, Vec<String>>,
}

impl Uses {
    fn write_into(mut self, source: &str) -> String {
        self.filters.sort_by_key(|(offset, _)| *offset);
        let mut converted = source.to_owned();
        self.filters.iter().rev().for_each(|(offset, filter)| converted.insert_str(*offset, filter));
        converted
    }

    fn statements(&mut self, statements: &[Stmt]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Template(template) => self.statements(&template.children),
            Stmt::EmitExpr(emit) => self.expression(&emit.expr, Some(Use::Shown)),
            Stmt::IfCond(branch) => {
                let before = self.filters.len();
                self.statements(&branch.true_body);
                let is_shown = self.path(&branch.expr).is_some_and(|path| {
                    let showing = filter_text(Use::Shown, path);
                    self.filters[before..].iter().any(|(_, filter)| *filter == showing)
                });
                self.expression(&branch.expr, Some(if is_shown { Use::Present } else { Use::Condition }));
                self.statements(&branch.false_body);
            }
            Stmt::ForLoop(each) => {
                self.expression(&each.iter, Some(Use::Items));
                let outside = self.locals.clone();
                self.bind(&each.target, Vec::new());
                each.filter_expr.iter().for_each(|test| self.expression(test, Some(Use::Condition)));
                self.statements(&each.body);
                self.locals = outside;
                self.statements(&each.else_body);
            }
            Stmt::Set(set) => self.assign(&set.target, &set.expr),
            Stmt::WithBlock(block) => {
                let outside = self.locals.clone();
                block.assignments.iter().for_each(|(target, value)| self.assign(target, value));
                self.statements(&block.body);
                self.locals = outside;
            }
            Stmt::Macro(definition) => {
                let outside = self.locals.clone();
                definition.args.iter().for_each(|argument| self.bind(argument, Vec::new()));
                self.statements(&definition.body);
                self.locals = outside;
            }
            Stmt::SetBlock(block) => {
                self.statements(&block.body);
                self.bind(&block.target, Vec::new());
            }
            Stmt::CallBlock(block) => self.statements(&block.macro_decl.body),
            Stmt::FilterBlock(block) => self.statements(&block.body),
            Stmt::AutoEscape(block) => self.statements(&block.body),
            Stmt::Block(block) => self.statements(&block.body),
            _ => {}
        }
    }

    fn assign(&mut self, target: &Expr, value: &Expr) {
        self.expression(value, None);
        self.bind(target, self.path(value).unwrap_or_default());
    }

    fn bind(&mut self, target: &Expr, path: Vec<String>) {
        match target {
            Expr::Var(variable) => drop(self.locals.insert(variable.id.to_owned(), path)),
            Expr::List(list) => list.items.iter().for_each(|item| self.bind(item, Vec::new())),
            Expr::Tuple(tuple) => tuple.items.iter().for_each(|item| self.bind(item, Vec::new())),
            _ => {}
        }
    }

    /// The field that an expression such as `meta.level` or `row["Best Answer"]` names.
    fn path(&self, expression: &Expr) -> Option<Vec<String>> {
        let (parent, name) = match expression {
            Expr::Var(variable) => {
                let path = self.locals.get(variable.id).cloned().unwrap_or_else(|| vec![variable.id.to_owned()]);
                return Some(path).filter(|path| !path.is_empty());
            }
            Expr::GetAttr(get) => (&get.expr, get.name.to_owned()),
            Expr::GetItem(get) => (&get.expr, get.subscript_expr.as_const()?.as_str()?.to_owned()),
            _ => return None,
        };
        Some([self.path(parent)?, vec![name]].concat())
    }

    fn expression(&mut self, expression: &Expr, usage: Option<Use>) {
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::GetAttr(get) => self.expression(&get.expr, None),
            Expr::GetItem(get) => {
                if self.path(expression).is_none() {
                    self.indexed(&get.expr);
                }
                self.expression(&get.subscript_expr, None);
            }
            Expr::Slice(slice) => self.indexed(&slice.expr),
            Expr::List(list) if usage == Some(Use::ShownItems) => {
                list.items.iter().for_each(|item| self.expression(item, Some(Use::Shown)));
            }
            Expr::List(list) => self.each(&list.items),
            Expr::Tuple(tuple) => self.each(&tuple.items),
            Expr::Map(map) => self.each(&map.values),
            Expr::Call(call) => self.each(call.args.iter().map(argument)),
            Expr::UnaryOp(unary) => {
                // A filter after `-x` would get the negated value, so Jinja is left to refuse text there.
                self.expression(&unary.expr, matches!(unary.op, UnaryOpKind::Not).then_some(Use::Condition));
            }
            Expr::IfExpr(choice) => {
                self.expression(&choice.test_expr, Some(Use::Condition));
                self.expression(&choice.true_expr, usage);
                choice.false_expr.iter().for_each(|otherwise| self.expression(otherwise, usage));
            }
            Expr::BinOp(binary) => self.operation(binary.op, &binary.left, &binary.right, usage),
            Expr::Compare(chain) => {
                let is_ordered =
                    |op| matches!(op, CompareOpKind::Lt | CompareOpKind::Lte | CompareOpKind::Gt | CompareOpKind::Gte);
                let compared =
                    if chain.ops.iter().any(|link| is_ordered(link.op)) { ordered_with } else { equated_with };
                let operands: Vec<_> =
                    [&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr)).collect();
                let known = operands.iter().find(|operand| kind(operand).is_some()).unwrap_or(&operands[0]);
                operands.iter().for_each(|operand| self.expression(operand, compared(known)));
            }
            Expr::Filter(filter) => {
                let shows_arguments = ["format", "replace"].contains(&filter.name);
                filter.args.iter().for_each(|it| self.expression(argument(it), shows_arguments.then_some(Use::Shown)));
                match &filter.expr {
                    Some(Expr::List(list)) if filter.name == "select" && filter.args.is_empty() => {
                        list.items.iter().for_each(|item| self.expression(item, Some(Use::Present)));
                    }
                    input => input.iter().for_each(|input| self.filter_input(filter.name, input, usage)),
                }
            }
            Expr::Test(test) => {
                let other = test.args.first().map(argument);
                let usage = match test.name {
                    "none" => Some(Use::MaybeNone),
                    "true" | "false" => Some(Use::Boolean),
                    "number" | "integer" | "float" => Some(Use::MaybeNumber),
                    "odd" | "even" | "divisibleby" => Some(Use::Number),
                    "eq" | "equalto" | "ne" | "in" => other.and_then(equated_with),
                    "lt" | "lessthan" | "le" | "gt" | "greaterthan" | "ge" => other.and_then(ordered_with),
                    "startingwith" | "endingwith" => Some(Use::Text),
                    _ => None,
                };
                self.expression(&test.expr, usage);
            }
        }
        usage.into_iter().for_each(|usage| self.convert(expression, usage));
    }

    fn each<'e, 's: 'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'s>>) {
        expressions.into_iter().for_each(|expression| self.expression(expression, None));
    }

    /// `usage` is that of the result.
    fn operation(&mut self, operator: BinOpKind, left: &Expr, right: &Expr, usage: Option<Use>) {
        let both = |usage| (Some(usage), Some(usage));
        let has = |wanted| [left, right].into_iter().any(|operand| kind(operand) == Some(wanted));
        let (of_left, of_right) = match operator {
            BinOpKind::ScAnd | BinOpKind::ScOr if usage == Some(Use::Condition) => both(Use::Condition),
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                self.fallback(left, Use::Preferred, usage);
                // `and` gives its left side if that is false, which may be a null.
                usage.filter(|usage| *usage == Use::Shown).into_iter().for_each(|usage| self.convert(left, usage));
                return self.expression(right, usage);
            }
            BinOpKind::Eq | BinOpKind::Ne => (equated_with(right), equated_with(left)),
            BinOpKind::Lt | BinOpKind::Lte | BinOpKind::Gt | BinOpKind::Gte => {
                (ordered_with(right), ordered_with(left))
            }
            BinOpKind::In if matches!(right, Expr::List(_) | Expr::Tuple(_)) => (equated_with(right), None),
            BinOpKind::In => {
                self.expression(left, None);
                return self.items_then(right, Use::Text);
            }
            BinOpKind::Concat => both(Use::Shown),
            BinOpKind::Add if has(ValueKind::String) => both(Use::Text),
            BinOpKind::Add if !has(ValueKind::Number) => both(Use::Summand),
            // `line * 3` repeats text.
            BinOpKind::Mul
                if [left, right]
                    .into_iter()
                    .any(|it| self.path(it).is_none() && kind(it) != Some(ValueKind::Number)) =>
            {
                both(Use::Summand)
            }
            _ => both(Use::Number),
        };
        self.expression(left, of_left);
        self.expression(right, of_right);
    }

    /// `usage` is that of the filter's result.
    fn filter_input(&mut self, name: &str, input: &Expr, usage: Option<Use>) {
        match name {
            "default" | "d" => self.fallback(input, Use::MaybeUndefined, usage),
            "bool" => self.expression(input, Some(Use::Condition)),
            "join" => self.items_then(input, Use::ShownItems),
            "length" | "count" => self.items_then(input, Use::Text),
            "safe" | "escape" | "e" => self.expression(input, Some(Use::Shown)),
            _ if LIST_FILTERS.contains(&name) => self.expression(input, Some(Use::Items)),
            _ if TEXT_FILTERS.contains(&name) => self.expression(input, Some(Use::Shown)),
            _ if NUMBER_FILTERS.contains(&name) => self.expression(input, Some(Use::Number)),
            _ => self.expression(input, None),
        }
    }

    /// A value that may be a list, and has this `usage` either way.
    fn items_then(&mut self, value: &Expr, usage: Use) {
        if self.path(value).is_none() {
            return self.expression(value, Some(usage));
        }
        self.convert(value, Use::Items);
        self.convert(value, usage);
    }

    /// The `x` of `x[0]`, where a filter needs brackets: `(x|as_items(["x"]))[0]`.
    fn indexed(&mut self, value: &Expr) {
        let variable = match value {
            Expr::GetItem(get) => &get.expr,
            Expr::GetAttr(get) => &get.expr,
            other => other,
        };
        if !matches!(variable, Expr::Var(_)) || self.path(value).is_none() {
            return self.expression(value, None);
        }
        self.filters.push((variable.span().start_offset as usize, "(".into()));
        self.convert(value, Use::Items);
        self.filters.push((value.span().end_offset as usize, ")".into()));
    }

    /// The `x` of `x or 0` or `x | default(0)`. It may be missing, and otherwise it has the `usage` of the result.
    fn fallback(&mut self, value: &Expr, test: Use, usage: Option<Use>) {
        self.expression(value, Some(test));
        match usage {
            Some(Use::Number | Use::MaybeNumber) => self.convert(value, Use::MaybeNumber),
            Some(Use::Condition) => self.convert(value, Use::Condition),
            _ => {}
        }
    }

    /// A filter binds tighter than any operator, so it needs no brackets after these kinds of expression.
    fn convert(&mut self, expression: &Expr, usage: Use) {
        if matches!(expression, Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) | Expr::Filter(_)) {
            let filter = filter_text(usage, self.path(expression).unwrap_or_default());
            self.filters.push((expression.span().end_offset as usize, filter));
        }
    }
}

fn filter_text(usage: Use, path: Vec<String>) -> String {
    format!("|{}({})", usage.filter(), serde_json::Value::from(path))
}

fn argument<'e, 's>(argument: &'e CallArg<'s>) -> &'e Expr<'s> {
    match argument {
        CallArg::Pos(value) | CallArg::Kwarg(_, value) | CallArg::PosSplat(value) | CallArg::KwargSplat(value) => value,
    }
}

/// The kind of value that an expression gives whatever the fields hold. For a list, it is the kind of all its items.
fn kind(expression: &Expr) -> Option<ValueKind> {
    let common = |items: &[Expr]| kind(items.first()?).filter(|first| items.iter().all(|it| kind(it) == Some(*first)));
    match expression {
        Expr::Const(constant) => Some(constant.value.kind()),
        Expr::List(list) => common(&list.items),
        Expr::Tuple(tuple) => common(&tuple.items),
        Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Neg) => Some(ValueKind::Number),
        Expr::BinOp(binary) => match binary.op {
            BinOpKind::Concat => Some(ValueKind::String),
            BinOpKind::Add => kind(&binary.left).or(kind(&binary.right)),
            BinOpKind::Sub | BinOpKind::Div | BinOpKind::FloorDiv | BinOpKind::Rem => Some(ValueKind::Number),
            _ => None,
        },
        Expr::Filter(filter) if TEXT_FILTERS.contains(&filter.name) => Some(ValueKind::String),
        Expr::Filter(filter) if NUMBER_FILTERS.contains(&filter.name) || filter.name == "length" => {
            Some(ValueKind::Number)
        }
        _ => None,
    }
}

/// The use of `x` in `x == other`.
fn equated_with(other: &Expr) -> Option<Use> {
    match kind(other)? {
        ValueKind::Number => Some(Use::MaybeNumber),
        ValueKind::Bool => Some(Use::Boolean),
        ValueKind::String => Some(Use::Text),
        ValueKind::None => Some(Use::MaybeNone),
        _ => None,
    }
}

/// The use of `x` in `x < other`.
fn ordered_with(other: &Expr) -> Option<Use> {
    Some(if kind(other) == Some(ValueKind::String) { Use::OrderedText } else { Use::Number })
}
