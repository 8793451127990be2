//! Logs a trouble when it begins and when it ends, not each time that it is met.

#[derive(Default)]
pub struct Trouble(Option<String>);

impl Trouble {
    /// Returns the cause if it is news. Causes that begin alike count as one.
    pub fn begin(&mut self, cause: String) -> Option<&str> {
        let start = |text: &str| text.chars().take(40).collect::<String>();
        let is_news = self.0.as_deref().is_none_or(|old| start(old) != start(&cause));
        let cause = self.0.insert(cause);
        is_news.then_some(cause)
    }

    /// Returns whether there was one.
    pub fn end(&mut self) -> bool {
        self.0.take().is_some()
    }

    pub fn cause(&self) -> Option<String> {
        self.0.clone()
    }
}
