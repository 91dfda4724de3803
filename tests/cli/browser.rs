//! Headless Chromium, driven through the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::Sandbox;

const CHROMIUM_FLAGS: &str = "--headless --remote-debugging-pipe --window-size=1200,900 --disable-gpu --disable-quic --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage";

pub struct Browser {
    process: Child,
    requests: ChildStdin,
    responses: BufReader<ChildStdout>,
    session: Option<Value>,
    download_directory: PathBuf,
}

impl Browser {
    /// Launches `$CHROMIUM`, or else the first Chromium executable on `PATH`.
    pub fn new(sandbox: &Sandbox) -> Self {
        let is_installed = |name: &String| Command::new(name).arg("--version").output().is_ok();
        let program_names = std::env::var("CHROMIUM")
            .into_iter()
            .chain(["chromium", "chromium-browser", "google-chrome"].map(String::from));
        let program = program_names
            .into_iter()
            .find(is_installed)
            .expect("these tests need Chromium, which scripts/test.sh installs");
        let is_root = sandbox.path("").metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, &program])
            .args(CHROMIUM_FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (requests, responses) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        let mut browser =
            Self { process, requests, responses, session: None, download_directory: sandbox.path("downloads") };
        browser.call_method(
            "Browser.setDownloadBehavior",
            json!({ "behavior": "allow", "downloadPath": browser.download_directory }),
        );
        let target = browser.call_method("Target.createTarget", json!({ "url": "about:blank" }));
        let attach_result =
            browser.call_method("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.session = Some(attach_result["sessionId"].clone());
        browser.call_method("Runtime.enable", json!({}));
        browser
    }

    /// Calls the DevTools `method`. Panics on an uncaught exception in the page.
    pub fn call_method(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.requests, "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            assert!(self.responses.read_until(0, &mut bytes).unwrap() > 0, "Chromium has quit");
            let response: Value = serde_json::from_slice(&bytes[..bytes.len() - 1]).unwrap();
            assert_ne!(response["method"], "Runtime.exceptionThrown", "{response}");
            if response["id"] == 1 {
                return response["result"].clone();
            }
        }
    }

    pub fn open_page(&mut self, page: &Path) {
        self.eval("window.isStale = true");
        self.call_method("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        self.assert_eventually_equals("!window.isStale && document.readyState", "complete");
    }

    /// Evaluates the JavaScript `expression`, in which `$` and `$$` select elements.
    pub fn eval(&mut self, expression: &str) -> Value {
        let request = json!({ "expression": expression, "returnByValue": true, "includeCommandLineAPI": true, "awaitPromise": true });
        self.call_method("Runtime.evaluate", request)["result"]["value"].clone()
    }

    /// Polls `expression` until it equals `expected`. Panics on timeout.
    #[track_caller]
    pub fn assert_eventually_equals(&mut self, expression: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        wait_until(|| self.eval(expression) == expected);
        assert_eq!(self.eval(expression), expected, "{expression}");
    }

    /// Clicks the element `selector` at `width_fraction` of its width.
    #[track_caller]
    pub fn click_at(&mut self, selector: &str, width_fraction: f64) {
        // Scroll restoration and `content-visibility` move the element in later frames, so its box must be stable first.
        let position = self.eval(&format!(
            "(async () => {{ const element = $({}); let box, previous; \
               do {{ previous = box; element.scrollIntoView({{ block: 'center' }}); \
                     await new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve))); \
                     box = element.getBoundingClientRect(); }} while (box.top !== previous?.top); \
               return [box.left + {width_fraction} * box.width, box.top + box.height / 2]; }})()",
            json!(selector)
        ));
        assert!(position.is_array(), "no {selector}");
        for event_type in ["mousePressed", "mouseReleased"] {
            self.call_method(
                "Input.dispatchMouseEvent",
                json!({ "type": event_type, "x": position[0], "y": position[1], "button": "left", "clickCount": 1 }),
            );
        }
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.click_at(selector, 0.5);
    }

    pub fn press_key(&mut self, key: &str) {
        let key_code =
            [("Escape", 27), ("Enter", 13)].into_iter().find(|entry| entry.0 == key).map_or(0, |entry| entry.1);
        for event_type in ["keyDown", "keyUp"] {
            self.call_method(
                "Input.dispatchKeyEvent",
                json!({ "type": event_type, "key": key, "windowsVirtualKeyCode": key_code }),
            );
        }
    }

    /// Replaces the selection with `text`, and presses Enter.
    pub fn submit_text(&mut self, text: &str) {
        self.call_method("Input.insertText", json!({ "text": text }));
        self.press_key("Enter");
    }

    pub fn select_option(&mut self, name: &str, value: &str) {
        self.eval(&format!(
            "{{ const select = $('[name={name}], select#{name}'); select.value = '{value}'; \
             select.dispatchEvent(new Event('change', {{ bubbles: true }})) }}"
        ));
    }

    pub fn wait_for_download(&self, name: &str) {
        wait_until(|| self.download_directory.join(name).exists());
    }
}

/// Polls `condition` every 20 ms until it is true, with a timeout of about 60 s.
fn wait_until(mut condition: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(write!(self.requests, "{}\0", json!({ "id": 1, "method": "Browser.close" })));
        drop(self.process.wait());
    }
}
