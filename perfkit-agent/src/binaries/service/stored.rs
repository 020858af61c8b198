//! Keeps the worker's answers in the cache, each with the contents that it rests on.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::client::{Failure, ask};
use super::protocol::Question;
use crate::binaries::cache::{self, Key};
use crate::binaries::raw_file::RawFile;
use crate::binaries::read_set::ReadSet;

/// Where the answer to a question about some files is kept.
pub struct Stored(Key);

impl Stored {
    /// `None` without a cache. The key only makes a match likely: [`Self::load`] proves it.
    pub fn find(files: &[&RawFile], question: &Question) -> Option<Self> {
        let outline = |file: &&RawFile| Some((file.version.size, file.block_hash(0, 0)?));
        let outlines =
            cache::is_enabled().then(|| files.iter().map(outline).collect::<Option<Vec<_>>>());
        Key::of(&(question, outlines??)).map(Self)
    }

    /// The answer, if these files have all that was read to make it.
    pub fn load<T: DeserializeOwned>(&self, files: &[&RawFile]) -> Option<(T, ReadSet)> {
        let (answer, reads): (T, ReadSet) = cache::load(self.0)?;
        let blocks = Vec::from_iter(&reads.blocks);
        let mut runs = blocks.chunk_by(|(a, _), (b, _)| (a.0, a.1.wrapping_add(1)) == **b);
        let is_theirs = runs.all(|run| {
            run.iter().zip((0..run.len() as u64).rev()).all(|(&(&(file, block), &hash), ahead)| {
                files.get(file).and_then(|file| file.block_hash(block, ahead)) == Some(hash)
            })
        });
        (is_theirs && !reads.is_torn).then_some((answer, reads))
    }

    pub fn save(&self, answer: &impl Serialize, reads: &ReadSet) {
        cache::save(self.0, &(answer, reads));
    }
}

/// The answer to a question about one file, from the cache or else from the worker.
pub fn about<T: Serialize + DeserializeOwned>(
    file: &RawFile,
    question: &Question,
    is_sound: impl Fn(&T) -> bool,
) -> Option<T> {
    let stored = Stored::find(&[file], question);
    match stored.as_ref().and_then(|stored| stored.load(&[file])) {
        Some((answer, _)) if is_sound(&answer) => return Some(answer),
        _ => {}
    }
    match ask(&file.id, &[file], question, is_sound) {
        Ok((answer, reads)) => {
            stored.inspect(|stored| stored.save(&answer, &reads));
            return Some(answer);
        }
        Err(Failure::Worker(cause)) => file.give_up(&cause),
        Err(Failure::File) => {}
    }
    None
}
