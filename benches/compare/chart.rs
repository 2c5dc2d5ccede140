//! The headline figures as bars, in SVG.

use crate::report::rounded;

const LABELS: f64 = 190.0;
const BARS: f64 = 420.0;
const LINE: usize = 24;

pub struct Panel {
    pub title: &'static str,
    pub bars: Vec<(&'static str, f64)>,
}

pub fn draw(panels: &[Panel]) -> String {
    let (mut body, mut y) = (String::new(), 4);
    for Panel { title, bars } in panels {
        y += LINE;
        body += &format!("<text x='16' y='{y}' font-weight='bold'>{title}</text>\n");
        let longest = bars.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        for (label, value) in bars {
            y += LINE;
            let (width, colour) =
                (value / longest * BARS, if label.starts_with("refilld") { "#1a7f64" } else { "#a8b0b8" });
            body += &format!("<text x='{}' y='{y}' text-anchor='end'>{label}</text>\n", LABELS - 10.0);
            body += &format!(
                "<rect x='{LABELS}' y='{}' width='{width:.1}' height='16' fill='{colour}'/>\n",
                y - 13
            );
            body += &format!("<text x='{:.1}' y='{y}'>{}</text>\n", LABELS + width + 8.0, rounded(*value));
        }
        y += LINE / 2;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='680' height='{}' font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
        <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n",
        y + 8
    )
}
