//! Templates and filters over the fields of one file of tasks.
//!
//! Jinja compares anything with anything: the text `NA` is greater than 3, and the text `False` is true. Converting
//! the fields beforehand would not do, since a prompt must show `02134` as the file spells it. So each field is
//! converted where it is used. [`uses`] turns `level > 3` into `level|as_number(["level"]) > 3`, and [`reading`] has
//! such filters.

mod columns;
mod reading;
mod uses;

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use minijinja::{AutoEscape, Environment, Error, Expression, UndefinedBehavior, Value, syntax::SyntaxConfig};

pub use columns::Columns;
use reading::Use;

/// Bounds the work of one template.
const FUEL: u64 = 1_000_000;

/// Templates that fail on a missing field, and that escape no text.
pub struct Templates {
    environment: Environment<'static>,
    /// Each template so far, with its conversions. `None` if nothing is converted.
    converted: Option<RefCell<HashMap<String, String>>>,
    aliases: HashMap<String, String>,
}

impl Templates {
    /// Jinja as it is, which is how rules version 1 has it.
    pub fn plain() -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment.set_syntax(syntax());
        Self { environment, converted: None, aliases: HashMap::new() }
    }

    /// Templates that read each field as what its use calls for.
    pub fn over(columns: Columns) -> Self {
        let mut environment = Self::plain().environment;
        let columns = Arc::new(columns);
        for (usage, name) in Use::FILTERS {
            let columns = columns.clone();
            environment.add_filter(name, move |value: Value, path: Vec<String>| {
                reading::read(value, usage, &columns, &path).map_err(|cause| {
                    Error::new(minijinja::ErrorKind::InvalidOperation, cause.message().to_owned()).with_source(cause)
                })
            });
        }
        Self { environment, converted: Some(RefCell::default()), aliases: columns.aliases.clone() }
    }

    /// Each further name that a field goes by, with the field's own.
    pub fn aliases(&self) -> &HashMap<String, String> {
        &self.aliases
    }

    /// The variables that a template reads.
    pub fn variables(&self, template: &str) -> Result<HashSet<String>, Error> {
        Ok(self.environment.template_from_str(template)?.undeclared_variables(false))
    }

    /// The same with the parts that it names of each, as in `meta.topic`.
    pub fn paths(&self, template: &str) -> Result<HashSet<String>, Error> {
        Ok(self.environment.template_from_str(template)?.undeclared_variables(true))
    }

    pub fn render(&self, template: &str, context: Value) -> Result<String, Error> {
        let Some(converted) = &self.converted else { return self.environment.render_str(template, context) };
        let mut converted = converted.borrow_mut();
        if !converted.contains_key(template) {
            converted.insert(template.to_owned(), uses::convert_template(template, syntax())?);
        }
        self.environment.render_str(&converted[template], context)
    }

    /// Compiles the `filter` of `[tasks]`.
    pub fn condition(&self, source: &str) -> Result<Expression<'_, 'static>, Error> {
        let source = if self.converted.is_some() { uses::convert_condition(source)? } else { source.to_owned() };
        self.environment.compile_expression_owned(source)
    }
}

fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder().keep_trailing_newline(true).build().expect("the delimiters are the default ones")
}
