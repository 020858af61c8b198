//! The columns of one row group, as numbers and interned strings.

use anyhow::{Result, ensure};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};

use super::chunks::Chunks;
use crate::profile::{Profile, TextId};

pub struct Columns<'a> {
    pub chunks: &'a Chunks<'a>,
    pub group: usize,
    pub rows: usize,
}

/// A value or null for each row. The default, for a column that was not read, is all null.
#[derive(Default)]
pub struct Cells<T> {
    values: Vec<T>,
    /// Empty if every row has a value.
    defined: Vec<i16>,
}

impl<T: Copy> Cells<T> {
    pub fn get(&self, row: usize) -> Option<T> {
        self.values.get(row).copied().filter(|_| self.defined.get(row) != Some(&0))
    }
}

/// The lists of chosen rows, end to end. The default has only empty lists.
#[derive(Default)]
pub struct Lists<T> {
    values: Vec<T>,
    ends: Vec<usize>,
}

impl<T> Lists<T> {
    pub fn get(&self, index: usize) -> &[T] {
        let Some(&end) = self.ends.get(index) else { return &[] };
        &self.values[index.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }
}

impl Columns<'_> {
    pub fn numbers(&self, name: &str) -> Result<Cells<i64>> {
        self.cells::<Int64Type>(name)
    }

    pub fn reals(&self, name: &str) -> Result<Cells<f64>> {
        self.cells::<DoubleType>(name)
    }

    fn cells<T: DataType>(&self, name: &str) -> Result<Cells<T::T>> {
        let pages = self.chunks.column::<T>(self.group, name, false)?;
        let (values, defined) = self.scalars::<T>(name, pages.reader()?)?;
        Ok(spread(values, defined))
    }

    pub fn texts(&self, name: &str, into: &mut Profile) -> Result<Cells<TextId>> {
        let pages = self.chunks.column::<ByteArrayType>(self.group, name, false)?;
        if pages.is_all_dictionary() {
            let (values, defined) = self.scalars(name, pages.ids(into)?)?;
            return Ok(spread(as_ids(values), defined));
        }
        let (values, defined) = self.scalars::<ByteArrayType>(name, pages.reader()?)?;
        Ok(spread(intern(&values, into)?, defined))
    }

    pub fn number_lists(&self, name: &str, rows: &[usize]) -> Result<Lists<i64>> {
        let pages = self.chunks.column::<Int64Type>(self.group, name, true)?;
        lists::<Int64Type>(name, pages.reader()?, rows)
    }

    pub fn text_lists(
        &self,
        name: &str,
        rows: &[usize],
        into: &mut Profile,
    ) -> Result<Lists<TextId>> {
        let pages = self.chunks.column::<ByteArrayType>(self.group, name, true)?;
        if pages.is_all_dictionary() {
            let Lists { values, ends } = lists(name, pages.ids(into)?, rows)?;
            return Ok(Lists { values: as_ids(values), ends });
        }
        let Lists { values, ends } = lists::<ByteArrayType>(name, pages.reader()?, rows)?;
        Ok(Lists { values: intern(&values, into)?, ends })
    }

    fn scalars<T: DataType>(
        &self,
        name: &str,
        mut column: ColumnReaderImpl<T>,
    ) -> Result<(Vec<T::T>, Vec<i16>)> {
        let (mut values, mut defined) = (Vec::new(), Vec::new());
        column.read_records(self.rows + 1, Some(&mut defined), None, &mut values)?;
        ensure!(defined.len() == self.rows, "the column {name} has the wrong length");
        Ok((values, defined))
    }
}

/// Reads the lists of `rows`, which ascend, and skips the others undecoded.
fn lists<T: DataType>(
    name: &str,
    mut column: ColumnReaderImpl<T>,
    rows: &[usize],
) -> Result<Lists<T::T>> {
    let (mut values, mut ends, mut next) = (Vec::new(), Vec::new(), 0);
    let (mut defined, mut repeated) = (Vec::new(), Vec::new());
    for &row in rows {
        let skipped = column.skip_records(row - next)?;
        let (read, ..) =
            column.read_records(1, Some(&mut defined), Some(&mut repeated), &mut values)?;
        next += skipped + read;
        ensure!(next == row + 1, "the column {name} is short");
        ends.push(values.len());
        defined.clear();
        repeated.clear();
    }
    Ok(Lists { values, ends })
}

fn spread<T: Default>(values: Vec<T>, defined: Vec<i16>) -> Cells<T> {
    if values.is_empty() || values.len() == defined.len() {
        return Cells { values, defined: Vec::new() };
    }
    let mut values = values.into_iter();
    let cell = |&level: &i16| if level > 0 { values.next() } else { None }.unwrap_or_default();
    Cells { values: defined.iter().map(cell).collect(), defined }
}

fn as_ids(values: Vec<i32>) -> Vec<TextId> {
    values.into_iter().map(|id| TextId(id as u32)).collect()
}

fn intern(values: &[ByteArray], into: &mut Profile) -> Result<Vec<TextId>> {
    values.iter().map(|value| Ok(into.text(str::from_utf8(value.data())?))).collect()
}
