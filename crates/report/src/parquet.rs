//! Rows as a Parquet file. Each column has the narrowest type that holds all its values.

use std::{
    io::{self, Write},
    sync::Arc,
};

use parquet::{
    basic::{Compression, LogicalType, Repetition, Type as Physical},
    data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::Result,
    file::{
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};
use serde_json::Value;

use sealrun_core::json;

const GROUP_ROWS: usize = 1 << 16;

pub fn write(columns: &[String], rows: &[Vec<Value>], out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&encode(columns, rows).map_err(io::Error::other)?)
}

fn physical<'a>(values: impl Iterator<Item = &'a Value> + Clone) -> Physical {
    let all = |test: fn(&Value) -> bool| values.clone().all(|value| value.is_null() || test(value));
    match () {
        _ if all(|_| false) => Physical::DOUBLE,
        _ if all(Value::is_boolean) => Physical::BOOLEAN,
        _ if all(Value::is_i64) => Physical::INT64,
        // A double would round a larger integer.
        _ if all(|it| it.is_f64() || it.as_i64().is_some_and(|n| n.unsigned_abs() <= 1 << 53)) => Physical::DOUBLE,
        _ => Physical::BYTE_ARRAY,
    }
}

fn encode(columns: &[String], rows: &[Vec<Value>]) -> Result<Vec<u8>> {
    let kinds: Vec<_> = (0..columns.len()).map(|n| physical(rows.iter().map(move |row| &row[n]))).collect();
    let field = |(name, &kind): (&String, &Physical)| {
        let field = Type::primitive_type_builder(name, kind).with_repetition(Repetition::OPTIONAL);
        field.with_logical_type((kind == Physical::BYTE_ARRAY).then_some(LogicalType::String)).build().map(Arc::new)
    };
    let fields = columns.iter().zip(&kinds).map(field).collect::<Result<_>>()?;
    let schema = Type::group_type_builder("rows").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into())?;
    for rows in rows.chunks(GROUP_ROWS) {
        let mut group = file.next_row_group()?;
        for (n, kind) in kinds.iter().enumerate() {
            let (Some(column), values) = (group.next_column()?, rows.iter().map(|row| &row[n])) else { break };
            match kind {
                Physical::BOOLEAN => fill::<BoolType>(column, values, Value::as_bool),
                Physical::INT64 => fill::<Int64Type>(column, values, Value::as_i64),
                Physical::DOUBLE => fill::<DoubleType>(column, values, Value::as_f64),
                _ => fill::<ByteArrayType>(column, values, |it| {
                    (!it.is_null()).then(|| json::plain(it).into_bytes().into())
                }),
            }?;
        }
        group.close()?;
    }
    file.into_inner()
}

fn fill<'a, T: DataType>(
    mut column: SerializedColumnWriter,
    values: impl Iterator<Item = &'a Value>,
    convert: impl Fn(&Value) -> Option<T::T>,
) -> Result<()> {
    let values: Vec<_> = values.map(convert).collect();
    let defined: Vec<_> = values.iter().map(|value| i16::from(value.is_some())).collect();
    column.typed::<T>().write_batch(&Vec::from_iter(values.into_iter().flatten()), Some(&defined), None)?;
    column.close()
}
