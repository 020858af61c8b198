//! A file's footer and column chunks. Each chunk is one byte range, fetched only when it is asked
//! for and checked before it is decoded.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::schema::{CHECKSUMS_KEY, MOST_FRAMES, MOST_ROWS, VERSION, VERSION_KEY};

pub const DAMAGED: &str = "it is Parquet that is cut off or damaged; fetch it again, or remove it";

pub fn checksum(bytes: &[u8]) -> String {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    format!("{:08x}", crc.sum())
}

pub struct Chunks<R> {
    source: R,
    metadata: ParquetMetaData,
    checksums: Vec<String>,
}

impl<R: ChunkReader> Chunks<R> {
    pub fn open(source: R) -> Result<Self> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&source).context(DAMAGED)?;
        let note = |key: &str| {
            let notes = metadata.file_metadata().key_value_metadata()?;
            notes.iter().find(|note| note.key == key)?.value.as_deref()
        };
        let version = note(VERSION_KEY)
            .context("it is Parquet that perfkit did not write; name another, or remove it")?;
        let version: u32 = version.parse().context(DAMAGED)?;
        ensure!(
            version <= VERSION,
            "its format version {version} is newer than this perfkit's {VERSION}; upgrade perfkit"
        );
        let checksums = note(CHECKSUMS_KEY).context(DAMAGED)?.split_terminator(',');
        let checksums = Vec::from_iter(checksums.map(String::from));
        let columns = metadata.row_groups().iter().map(|group| group.num_columns());
        ensure!(checksums.len() == columns.sum::<usize>(), DAMAGED);
        Ok(Self { source, metadata, checksums })
    }

    pub fn groups(&self) -> usize {
        self.metadata.num_row_groups()
    }

    pub fn rows(&self, group: usize) -> Result<usize> {
        let rows = usize::try_from(self.metadata.row_group(group).num_rows())?;
        ensure!(rows <= MOST_ROWS, "a row group is over the limit of {MOST_ROWS} rows");
        Ok(rows)
    }

    pub fn column<T: DataType>(
        &self,
        group: usize,
        name: &str,
        is_list: bool,
    ) -> Result<ColumnReaderImpl<T>> {
        let columns = self.metadata.row_group(group).columns();
        let index = columns.iter().position(|it| {
            let shape = it.column_descr();
            it.column_path().parts().first().is_some_and(|first| first == name)
                && it.column_type() == T::get_physical_type()
                && (shape.max_def_level(), shape.max_rep_level()) == (1, is_list.into())
        });
        let index = index.with_context(|| format!("it lacks the column {name}"))?;
        let column = &columns[index];
        let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
        let (start, len) = (u64::try_from(start)?, u64::try_from(column.compressed_size())?);
        ensure!(start + len <= self.source.len(), "the column {name} lies past the end");
        ensure!(column.num_values() <= 2 * MOST_FRAMES as i64, "the column {name} is too long");
        let bytes = self.source.get_bytes(start, len as usize)?;
        let expected = self.checksums.get(group * columns.len() + index);
        ensure!(expected == Some(&checksum(&bytes)), "the column {name} fails its checksum");
        let chunk = Chunk { start, bytes }.into();
        let pages = SerializedPageReader::new(chunk, column, self.rows(group)?, None)?;
        Ok(ColumnReaderImpl::new(column.column_descr_ptr(), Box::new(pages)))
    }
}

/// Part of a file, addressed as the whole is.
struct Chunk {
    start: u64,
    bytes: Bytes,
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Chunk {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.get_bytes(start, self.len().saturating_sub(start) as usize).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.bytes.get_bytes(start.saturating_sub(self.start), length)
    }
}
