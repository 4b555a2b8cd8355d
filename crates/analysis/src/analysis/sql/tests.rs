use serde_json::{Value, json};

use super::{Expression, aggregate, names};
use crate::analysis::{
    RefusalCode::{self, *},
    frame::{Column, Frame, Role},
};

fn frame() -> Frame {
    let mut frame = Frame::default();
    for (name, values) in
        [("a", json!([1, 3])), ("b", json!([2, 0])), ("order", json!(["it's", "x/y"])), ("mixed", json!([4, "NA"]))]
    {
        frame.columns.push(Column::new(name, Role::Measure));
        values.as_array().unwrap().iter().for_each(|value| frame.columns.last_mut().unwrap().push(value.clone()));
    }
    frame.tasks = vec![0, 1];
    frame
}

fn each(text: &str) -> Result<Value, RefusalCode> {
    let values = Expression::of_cell(&frame(), text).and_then(|found| found.values(&frame(), "", 0..2));
    values.map(|values| json!([values.get(0), values.get(1)])).map_err(|refusal| refusal.code)
}

fn whole(text: &str) -> Result<Value, RefusalCode> {
    let frame = frame();
    let code = |refusal: crate::analysis::Refusal| refusal.code;
    let expression = Expression::parse(&frame, text).map_err(code)?;
    expression.check_grouped(&frame, &[]).map_err(code)?;
    Ok(aggregate(&frame, &[&[0, 1]], &[&expression]).map_err(code)?[0][0].clone())
}

#[test]
fn every_division_is_a_real_one() {
    assert_eq!(each("A / b -- half"), Ok(json!([0.5, null])));
    assert_eq!(each("1/2 + 1e-1 /* / */"), Ok(json!([0.6, 0.6])));
    assert_eq!(whole("sum(a = 1) / count(*)"), Ok(json!(0.5)));
    assert_eq!(each("order = 'x/y' or \"order\" = 'it''s'"), Ok(json!([1, 1])));
    assert_eq!(each("max(a, b) + cast(sqrt(a + 1) as integer)"), Ok(json!([3, 5])));
}

#[test]
fn an_aggregate_passes_over_nothing() {
    assert_eq!(
        [whole("avg(a / b)"), whole("max(a / b)"), whole("sum(order)")],
        [MissingValue, MissingValue, NotNumeric].map(Err)
    );
    assert_eq!(whole("avg(a / b) filter (where b > 0)"), Ok(json!(0.5)));
    assert_eq!(whole("count(*) filter (where a / b > 0)"), Err(MissingValue));
    assert_eq!(whole("sum(distinct a) + count(distinct order)"), Ok(json!(6)));
    assert_eq!([whole("sum(a) > b"), whole("max(a, b)")], [Err(InvalidPlan), Err(InvalidPlan)]);
}

#[test]
fn nothing_but_one_deterministic_expression_can_run() {
    for text in [
        "random() > 0",
        "current_time > 0",
        "\"c\" = 'c'",
        "1); DROP TABLE cells; SELECT (1",
        "1), (2",
        "1 from cells",
        "1 as c0",
        "count(*) > 0",
        "(SELECT count(*) FROM sqlite_master)",
        "a in cells",
        "sum(a) over ()",
        "?1",
        "'open",
        "a b",
        "*",
        "",
    ] {
        assert_eq!(each(text), Err(InvalidPlan), "{text}");
    }
}

#[test]
fn an_order_is_split_at_its_own_commas() {
    let terms = Expression::order(&frame(), "round(avg(a), 1) DESC, order").unwrap();
    let terms: Vec<_> = terms.iter().map(|(term, descends)| (term.text.as_str(), *descends)).collect();
    assert_eq!(terms, [("round(avg(a), 1)", true), ("order", false)]);
    assert_eq!(names("round(avg(a), 1) DESC, order"), ["a", "order"]);
}

#[test]
fn text_is_never_taken_for_a_number() {
    for text in ["order >= 0.5", "1 < order", "order not in (0, 1)", "a != '1'", "order + 1", "a < order", "mixed > 3"]
    {
        assert_eq!(each(text), Err(NotNumeric), "{text}");
    }
    assert_eq!(whole("min(order) > 0"), Err(NotNumeric));
    assert_eq!(each("iif(mixed = 'NA', 0, mixed > 3)"), Ok(json!([1, 0])));
    assert_eq!(each("cast(a as text) = '1' and a || 'x' = '1x' and length(order) > 3"), Ok(json!([1, 0])));
}
