//! Finds the end of a block whose language is not followed here, such as a sample of output or a Markdown
//! file. Fences with a tag nest in it, so that a README's examples stay a part of the README.

use super::{
    fence::{Body, End, Fence, Opening},
    info,
    source::Source,
};

pub(super) fn read(source: &Source, opening: &Opening, start: usize) -> Body {
    let fence = opening.fence;
    let mut code = String::new();
    let mut depth = 0_usize;
    // The first inner fence that was closed, which CommonMark would take for the end.
    let mut first_end = None;
    let mut at = start;
    while at < source.text.len() {
        let end = source.line_end(at);
        let (mut line, is_whole) = opening.margin.strip(&source.text[at..end]);
        line.unindent(opening.indent);
        let start = line.text.trim_start();
        if let Some(closer) = fence.closer_starting(start) {
            let (start, after) = (end - start.len(), end - start.len() + closer.length);
            let rest = &source.text[after..end];
            let is_bare = rest.trim().is_empty();
            let is_tagged = info::is_tagged(rest) || !is_bare && source.has_spare_fence(after);
            let opens_next = Fence::starting(rest.trim_start()).is_some();
            if is_tagged && closer.is_two_after(fence) {
                if depth == 0 {
                    return Body::new(code, End::Closed, start + fence.length);
                }
            } else if is_tagged && !opens_next {
                depth += usize::from(Fence::find(rest).is_none());
            } else if depth > 0 {
                depth -= usize::from(!opens_next);
                first_end.get_or_insert(start);
            } else if !(line.is_code_indented() && source.has_spare_fence(after)) {
                return Body::new(code, End::Closed, after);
            }
        } else if !is_whole && (opening.margin.is_quoted() || !source.has_spare_fence(at)) {
            return Body::new(code, End::LeftMargin, at);
        } else if depth == 0
            && let Some((length, closer)) = Fence::find(line.text)
            && closer.mark == '`'
            && fence.closer_starting(&line.text[length..]).is_some()
            && line.text[length + closer.length..].trim().is_empty()
            && !source.has_spare_fence(end)
        {
            code.push_str(&line.text[..length]);
            code.push('\n');
            return Body::new(code, End::Closed, end);
        }
        code.extend(std::iter::repeat_n(' ', line.spaces));
        code.push_str(line.text);
        code.push('\n');
        at = source.next_line(at);
    }
    let end = first_end.map_or(End::CutOff, |at| {
        End::Ambiguous(format!(
            "the fence at line {} may be its end or that of a block inside it",
            source.line_number(at)
        ))
    });
    Body::new(code, end, at)
}
