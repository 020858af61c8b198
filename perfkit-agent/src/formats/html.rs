//! Writes the viewer.

use anyhow::Result;

use super::{OutputFile, WriteOptions, Writer};
use crate::profile::Profile;
use crate::render::Viewer;

pub struct HtmlWriter {
    file: OutputFile,
    viewer: Viewer,
}

impl HtmlWriter {
    pub fn new(file: OutputFile, options: &WriteOptions) -> Self {
        let (title, weight) = (options.title.clone(), options.weight);
        Self { file, viewer: Viewer { title, weight, ..Viewer::default() } }
    }
}

impl Writer for HtmlWriter {
    fn write(&mut self, batch: &Profile) -> Result<()> {
        self.viewer.add(batch);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<OutputFile> {
        self.viewer.write(&mut self.file)?;
        Ok(self.file)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::formats::{WriteOptions, written};
    use crate::profile::example;

    #[test]
    fn batches_add_up_with_their_losses_and_names_stay_inside_the_data() {
        let name = "</script><!--<img>";
        let batch = example(&[(&format!("a;[truncated];{name}"), 2), ("a;main", 5)]);
        let batches = [batch.clone().with_loss("missed", 3), batch.with_loss("missed", 1)];
        let options = WriteOptions { title: name.into(), ..WriteOptions::default() };
        let page = written::text("a.html", &options, &batches);
        let tables = page.split_once("id=\"tables\">").unwrap().1.split_once('<').unwrap().0;
        let tables: Value = serde_json::from_str(tables).unwrap();
        assert_eq!(tables["functions"][1]["name"], name);
        assert_eq!(tables["lost"], json!({"missed": 4}));
        assert_eq!((&tables["truncated"], &tables["stacks"]), (&json!(4), &json!(2)));
        assert!(!page.contains("<img"));
    }
}
