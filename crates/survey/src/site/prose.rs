//! Seeded text.

#[derive(Clone, Copy)]
pub enum Script {
    Latin,
    /// Several scripts, with accents, curly quotes and emoji.
    Mixed,
    /// Code, of which JSON escapes about one character in four.
    Escapes,
}

impl Script {
    fn words(self) -> &'static str {
        match self {
            Self::Latin => {
                "the order of a customer was shipped from our depot on Friday and arrived late \
                 because two invoices had not been paid in full before noon"
            }
            Self::Mixed => {
                "请重启服务器 заказ отправлен Máy chủ đã được “café” — 注文を確認します طلب العميل \
                 παραγγελία ग्राहक 🚚 서버를 Straße"
            }
            Self::Escapes => {
                "\"id\": \"a\\b\", \t\t\"\" C:\\dir\\file \r\n \\\"x\\\" \u{1b}[0m \t{\n"
            }
        }
    }
}

pub struct Prose {
    random: fastrand::Rng,
    words: Vec<&'static str>,
}

impl Prose {
    pub fn new(script: Script) -> Self {
        Self { random: fastrand::Rng::with_seed(1), words: script.words().split(' ').collect() }
    }

    /// Words, up to the first that reaches `bytes`.
    pub fn line(&mut self, bytes: usize) -> String {
        let mut line = String::new();
        while line.len() < bytes {
            line.push_str(self.words[self.random.usize(..self.words.len())]);
            line.push(' ');
        }
        line
    }

    /// Lines of about 64 bytes.
    pub fn lines(&mut self, count: usize) -> String {
        (0..count).map(|_| self.line(60) + "\n").collect()
    }
}
