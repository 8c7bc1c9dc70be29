//! Format 2: the named fields as one MessagePack map. Long arrays are extension values that hold
//! their little-endian bytes.

use crate::Result;
use crate::bandits::model::fields::{Fields, Value};
use crate::runtime::memory;
use bytemuck::{Pod, cast_slice};
use rmpv::ValueRef;

const INDICES: i8 = 1;
const COUNTS: i8 = 2;
const NUMBERS: i8 = 3;
/// Far beyond the nesting of any real file, and far short of the stack's.
const MOST_DEPTH: usize = 256;
/// MessagePack gives a length 32 bits.
const MOST_BYTES: usize = u32::MAX as usize;

const _: () = assert!(cfg!(target_endian = "little"), "arrays are saved as they lie in memory");

pub fn write(fields: &Fields, out: &mut Vec<u8>) -> Result<()> {
    let mut size = 0;
    let map = record(fields, &mut size)?;
    memory::require_room(2 * size as u128, "saving so large an experiment")?;
    out.reserve(size);
    rmpv::encode::write_value_ref(out, &map).expect("a vector takes every write");
    Ok(())
}

/// Adds to `size` at least the bytes that the result will take.
fn record<'a>(fields: &'a Fields, size: &mut usize) -> Result<ValueRef<'a>> {
    let entry = |(name, value): &'a (String, Value)| {
        *size += name.len() + 9;
        Ok((name.as_str().into(), encoded(value, size)?))
    };
    fields.0.iter().map(entry).collect::<Result<_>>().map(ValueRef::Map)
}

fn encoded<'a>(value: &'a Value, size: &mut usize) -> Result<ValueRef<'a>> {
    *size += 9;
    let mut array = |kind, bytes: &'a [u8]| {
        require!(bytes.len() <= MOST_BYTES, "an array of this experiment is past 4 GiB, the limit");
        *size += bytes.len();
        Ok(ValueRef::Ext(kind, bytes))
    };
    Ok(match value {
        &Value::Flag(flag) => ValueRef::Boolean(flag),
        &Value::Integer(whole) if whole < 0 => (whole as i64).into(),
        &Value::Integer(whole) => (whole as u64).into(),
        &Value::Number(number) => ValueRef::F64(number),
        Value::Indices(values) => array(INDICES, cast_slice(values))?,
        Value::Counts(values) => array(COUNTS, cast_slice(values))?,
        Value::Numbers(values) => array(NUMBERS, cast_slice(values))?,
        Value::Text(text) => {
            *size += text.len();
            text.as_str().into()
        }
        Value::List(values) => {
            ValueRef::Array(values.iter().map(|value| encoded(value, size)).collect::<Result<_>>()?)
        }
        Value::Record(fields) => record(fields, size)?,
        Value::Callback(_) => return Err(invalid!("a function cannot be saved")),
    })
}

pub fn read(mut body: &[u8]) -> Option<Fields> {
    let whole = rmpv::decode::read_value_ref_with_max_depth(&mut body, MOST_DEPTH).ok()?;
    match decoded(whole)? {
        Value::Record(fields) if body.is_empty() => Some(fields),
        _ => None,
    }
}

fn decoded(value: ValueRef) -> Option<Value> {
    Some(match value {
        ValueRef::Boolean(flag) => Value::Flag(flag),
        ValueRef::Integer(whole) => {
            Value::Integer(whole.as_u64().map(i128::from).or(whole.as_i64().map(i128::from))?)
        }
        ValueRef::F64(number) => Value::Number(number),
        ValueRef::String(text) => Value::Text(text.into_str()?.into()),
        ValueRef::Array(values) => {
            Value::List(values.into_iter().map(decoded).collect::<Option<_>>()?)
        }
        ValueRef::Ext(INDICES, bytes) => Value::Indices(array(bytes)?),
        ValueRef::Ext(COUNTS, bytes) => Value::Counts(array(bytes)?),
        ValueRef::Ext(NUMBERS, bytes) => Value::Numbers(array(bytes)?),
        ValueRef::Map(entries) => {
            let entry = |(name, value)| match decoded(name)? {
                Value::Text(name) => Some((name, decoded(value)?)),
                _ => None,
            };
            Value::Record(Fields(entries.into_iter().map(entry).collect::<Option<_>>()?))
        }
        _ => return None,
    })
}

fn array<T: Pod>(bytes: &[u8]) -> Option<Vec<T>> {
    bytes.len().is_multiple_of(size_of::<T>()).then(|| bytemuck::pod_collect_to_vec(bytes))
}
