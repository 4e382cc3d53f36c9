//! A server's result as the model reads it.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ResourceContents};
use serde_json::Value;

/// A result as text. What is not text is named, and left out.
pub(super) fn text_of(result: &CallToolResult) -> String {
    let mut parts = Vec::new();
    for block in &result.content {
        parts.push(match block {
            ContentBlock::Text(text) => text.text.clone(),
            ContentBlock::ResourceLink(link) => format!("[a link to {}]", link.uri),
            ContentBlock::Resource(embedded) => match &embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("{uri}:\n{text}")
                }
                _ => "[a binary file, left out]".into(),
            },
            ContentBlock::Image(_) => "[an image, left out]".into(),
            _ => "[content that is not text, left out]".into(),
        });
    }
    // Some servers repeat the structured content as text, and others only sum it up there.
    if let Some(content) = &result.structured_content
        && !parts.iter().any(|text| is_repeated(content, text))
    {
        parts.push(content.to_string());
    }
    if parts.is_empty() {
        return "The tool gave no content.".into();
    }
    parts.join("\n")
}

/// Whether the text is the content, or the one value that the content wraps.
fn is_repeated(content: &Value, text: &str) -> bool {
    let said = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    let wraps_it = |fields: &JsonObject| {
        fields.len() == 1 && fields.values().all(|only| *only == said || only == text)
    };
    said == *content || content.as_object().is_some_and(wraps_it)
}
