//! The columns of one row group, as numbers and interned strings.

use anyhow::{Result, ensure};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::file::reader::ChunkReader;

use super::chunks::Chunks;
use crate::profile::{Map, Profile, TextId};

pub struct Columns<'a, R> {
    pub chunks: &'a Chunks<R>,
    pub group: usize,
    pub rows: usize,
}

/// The lists of chosen rows, end to end.
pub struct Lists<T> {
    values: Vec<T>,
    ends: Vec<usize>,
}

impl<T> Lists<T> {
    pub fn get(&self, index: usize) -> &[T] {
        &self.values[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }
}

impl<R: ChunkReader> Columns<'_, R> {
    pub fn numbers(&self, name: &str) -> Result<Vec<Option<i64>>> {
        let (values, defined) = self.scalars::<Int64Type>(name)?;
        Ok(spread(values, &defined))
    }

    pub fn texts(&self, name: &str, into: &mut Profile) -> Result<Vec<Option<TextId>>> {
        let (values, defined) = self.scalars::<ByteArrayType>(name)?;
        Ok(spread(intern(&values, into)?, &defined))
    }

    pub fn text_lists(
        &self,
        name: &str,
        rows: &[usize],
        into: &mut Profile,
    ) -> Result<Lists<TextId>> {
        let Lists { values, ends } = self.lists::<ByteArrayType>(name, rows)?;
        Ok(Lists { values: intern(&values, into)?, ends })
    }

    /// Reads the lists of `rows`, which ascend, and skips the others undecoded.
    pub fn lists<T: DataType>(&self, name: &str, rows: &[usize]) -> Result<Lists<T::T>> {
        let mut column = self.chunks.column::<T>(self.group, name, true)?;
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

    fn scalars<T: DataType>(&self, name: &str) -> Result<(Vec<T::T>, Vec<i16>)> {
        let mut column = self.chunks.column::<T>(self.group, name, false)?;
        let (mut values, mut defined) = (Vec::new(), Vec::new());
        column.read_records(self.rows + 1, Some(&mut defined), None, &mut values)?;
        ensure!(defined.len() == self.rows, "the column {name} has the wrong length");
        Ok((values, defined))
    }
}

fn spread<T>(values: Vec<T>, defined: &[i16]) -> Vec<Option<T>> {
    let mut values = values.into_iter();
    defined.iter().map(|&level| if level > 0 { values.next() } else { None }).collect()
}

/// Equal values of a dictionary share their bytes, so an address tells them apart unread.
fn intern(values: &[ByteArray], into: &mut Profile) -> Result<Vec<TextId>> {
    let mut known = Map::default();
    let mut ids = Vec::with_capacity(values.len());
    for run in values.chunk_by(|a, b| std::ptr::eq(a.data(), b.data())) {
        let bytes = run[0].data();
        let id = match known.get(&std::ptr::from_ref(bytes)) {
            Some(&id) => id,
            None => {
                let id = into.text(str::from_utf8(bytes)?);
                known.insert(std::ptr::from_ref(bytes), id);
                id
            }
        };
        ids.resize(ids.len() + run.len(), id);
    }
    Ok(ids)
}
