//! A model's answer, rendered from Markdown for a terminal.
//!
//! Only styles of our own reach the terminal. HTML is shown as it was written, and a link shows
//! its address, so that its text cannot disguise it.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{table, wrap};
use crate::base::text::escape_controls;
use crate::cli::output::{CYAN, DIM, paint};

/// Deeply nested text still gets this many columns.
const LEAST_WIDTH: usize = 20;

pub(crate) fn render(text: &str, width: usize) -> String {
    let mut page = Page {
        width,
        ..Page::default()
    };
    for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
        page.add(event);
    }
    page.end_paragraph();
    page.lines.join("\n").trim_end().to_owned()
}

/// What a quote or a list item puts before its lines.
struct Margin {
    /// For the next line, and for the lines after it.
    next: String,
    later: String,
}

#[derive(Default)]
struct Page {
    width: usize,
    lines: Vec<String>,
    /// The painted text of the paragraph or the table cell so far.
    pending: String,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    /// The address of each open link.
    links: Vec<String>,
    rows: Vec<Vec<String>>,
    /// The text of the open code or HTML block.
    verbatim: Option<String>,
}

impl Page {
    fn add(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                match &mut self.verbatim {
                    Some(block) => block.push_str(&text),
                    None => self.write(self.style(), &text),
                }
            }
            Event::Code(code) => self.write(self.style().fg_color(CYAN.get_fg_color()), &code),
            // Models mean a line break where they write one.
            Event::SoftBreak | Event::HardBreak => self.end_paragraph(),
            Event::Rule => {
                self.end_paragraph();
                self.line(&paint(DIM, "─".repeat(self.room())));
                self.gap();
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { .. } => self.styles.push(self.style().bold().underline()),
            Tag::Strong => self.styles.push(self.style().bold()),
            Tag::Emphasis => self.styles.push(self.style().italic()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
            }
            Tag::CodeBlock(_) | Tag::HtmlBlock => {
                self.end_paragraph();
                self.verbatim = Some(String::new());
            }
            Tag::BlockQuote(_) => self.indent("│ ".into(), "│ ".into()),
            Tag::List(first_number) => {
                self.end_paragraph();
                self.lists.push(first_number);
            }
            Tag::Item => {
                let mut mark = "• ".to_owned();
                if let Some(Some(number)) = self.lists.last_mut() {
                    mark = format!("{number}. ");
                    *number += 1;
                }
                let blank = " ".repeat(mark.chars().count());
                self.indent(mark, blank);
            }
            Tag::TableHead | Tag::TableRow => self.rows.push(Vec::new()),
            _ => self.end_paragraph(),
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph => self.gap(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.gap();
            }
            TagEnd::Strong | TagEnd::Emphasis => {
                self.styles.pop();
            }
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().unwrap_or_default();
                self.write(DIM, &format!(" ({address})"));
            }
            // Code is neither wrapped nor marked, so that it can be copied.
            TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                let block = escape_controls(&self.verbatim.take().unwrap_or_default());
                for line in block.lines() {
                    self.line(&paint(CYAN, line));
                }
                self.gap();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_paragraph();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                if self.lists.is_empty() {
                    self.gap();
                }
            }
            TagEnd::TableCell => {
                if let Some(row) = self.rows.last_mut() {
                    row.push(std::mem::take(&mut self.pending));
                }
            }
            TagEnd::Table => {
                let rows = std::mem::take(&mut self.rows);
                for line in table(&rows, self.room()).lines() {
                    self.line(line);
                }
                self.gap();
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    /// Escapes after parsing, since an entity such as `&#27;` can spell a control character.
    fn write(&mut self, style: Style, text: &str) {
        self.pending.push_str(&paint(style, escape_controls(text)));
    }

    fn indent(&mut self, next: String, later: String) {
        self.end_paragraph();
        self.margins.push(Margin { next, later });
    }

    /// The columns that the margins leave.
    fn room(&self) -> usize {
        let margins = self
            .margins
            .iter()
            .map(|margin| margin.later.chars().count());
        self.width.saturating_sub(margins.sum()).max(LEAST_WIDTH)
    }

    fn end_paragraph(&mut self) {
        let text = std::mem::take(&mut self.pending);
        if !text.is_empty() {
            for line in wrap(&text, self.room()) {
                self.line(&line);
            }
        }
    }

    fn line(&mut self, text: &str) {
        let mut line = String::new();
        for margin in &mut self.margins {
            line.push_str(&margin.next);
            margin.next.clone_from(&margin.later);
        }
        self.lines.push(line + text);
    }

    /// Ends a block with one blank line.
    fn gap(&mut self) {
        self.end_paragraph();
        if self.lines.last().is_some_and(|line| !line.is_empty()) {
            self.lines.push(String::new());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_becomes_layout_and_no_text_is_lost() {
        for (text, expected) in [
            ("# Title\nSome **bold** `a_b`", "Title\n\nSome bold a_b"),
            ("- a\n  - b\n- [x] c", "• a\n  • b\n• [x] c"),
            (
                "3. aaaa bbbb cccc dddd eeee ffff",
                "3. aaaa bbbb cccc dddd\n   eeee ffff",
            ),
            ("> a\n> b", "│ a\n│ b"),
            ("```py\nif a:\n\t**b**\n```", "if a:\n\t**b**"),
            ("[here](http://a.b)", "here (http://a.b)"),
            ("a Vec<T>\n\n<div>\nb", "a Vec<T>\n\n<div>\nb"),
            ("|a|b|\n|-|-|\n|ccc|d|", "a    b\nccc  d"),
        ] {
            let plain = anstream::adapter::strip_str(&render(text, 24)).to_string();
            assert_eq!(plain, expected);
        }
    }

    #[test]
    fn no_spelling_of_an_escape_reaches_the_terminal() {
        for text in [
            "\x1b[2J",
            "&#27;[2J",
            "`\x1b[2J`",
            "    \x1b[2J",
            "[a](&#27;[2J)",
        ] {
            let shown = render(text, 80);
            assert!(
                shown.contains("\\u{1b}") && !shown.contains("\x1b[2J"),
                "{shown:?}"
            );
        }
    }
}
