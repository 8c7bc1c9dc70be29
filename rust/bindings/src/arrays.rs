//! Handing Rust's buffers to NumPy without a copy.

use numpy::ndarray::ArrayView1;
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::PyClass;
use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::True;
use pyo3::types::PyBytes;

/// A read-only array over a slice that a frozen object owns.
pub fn view<'py, Owner: PyClass<Frozen = True> + Sync, T: Element>(
    owner: &Bound<'py, Owner>,
    slice: impl FnOnce(&Owner) -> &[T],
) -> Bound<'py, PyArray1<T>> {
    let values = ArrayView1::from(slice(owner.get()));
    // SAFETY: the array keeps its owner alive, and a frozen owner never moves or changes the slice.
    let array = unsafe { PyArray1::borrow_from_array(&values, owner.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    array
}

pub fn read_only<T: Element>(py: Python<'_>, values: Vec<T>) -> Bound<'_, PyArray1<T>> {
    let array = values.into_pyarray(py);
    array.readwrite().make_nonwriteable();
    array
}

/// Indices as NumPy's usual signed integers.
pub fn indices(py: Python<'_>, indices: Vec<u32>) -> Bound<'_, PyArray1<i64>> {
    read_only(py, indices.into_iter().map(i64::from).collect())
}

/// Counts below 2^63 as NumPy's usual signed integers.
pub fn counts(py: Python<'_>, counts: Vec<u64>) -> Bound<'_, PyArray1<i64>> {
    read_only(py, bytemuck::cast_vec(counts))
}

/// Unlike `PyBytes::new`, this raises an error if memory is short.
pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, bytes.len(), |out| {
        out.copy_from_slice(bytes);
        Ok(())
    })
}
