//! A column's pages, with a dictionary of strings swapped for one of their ids. The column then
//! decodes as plain numbers, and each string is looked at once.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{DataType, Int32Type};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescriptor, Type};

use crate::profile::Profile;

pub struct Pages {
    pub pages: VecDeque<Page>,
    pub is_list: bool,
}

impl Pages {
    pub fn reader<T: DataType>(self) -> Result<ColumnReaderImpl<T>> {
        let kind: Physical = T::get_physical_type();
        let leaf = Type::primitive_type_builder("value", kind).build()?;
        let shape = ColumnDescriptor::new(leaf.into(), 1, self.is_list.into(), "value".into());
        Ok(ColumnReaderImpl::new(shape.into(), Box::new(self)))
    }

    /// A writer spells values out once its dictionary is full.
    pub fn is_all_dictionary(&self) -> bool {
        self.pages.iter().skip(1).all(|page| page.encoding() == Encoding::RLE_DICTIONARY)
            && self.pages.front().is_some_and(Page::is_dictionary_page)
    }

    pub fn ids(mut self, into: &mut Profile) -> Result<ColumnReaderImpl<Int32Type>> {
        if let Some(Page::DictionaryPage { buf, num_values, .. }) = self.pages.front_mut() {
            let (mut rest, mut ids) = (&buf[..], Vec::new());
            for _ in 0..*num_values {
                let split = rest.split_first_chunk().and_then(|(length, after)| {
                    after.split_at_checked(u32::from_le_bytes(*length) as usize)
                });
                let (text, after) = split.context("a dictionary is short")?;
                ids.extend(into.text(str::from_utf8(text)?).0.to_le_bytes());
                rest = after;
            }
            *buf = ids.into();
        }
        self.reader()
    }
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pages.pop_front().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        Ok(self.pages.front().map(|page| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.get_next_page().map(drop)
    }
}
