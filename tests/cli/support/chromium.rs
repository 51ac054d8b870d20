//! Drives a page in headless Chromium, by the DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Sample;
use super::command::at_home;

/// No name resolves, so nothing but loopback is reached. The browser's own pages and its
/// optimising compilers would only cost time.
pub const CHROMIUM: &str = "chromium --headless --no-sandbox --disable-gpu --no-proxy-server --no-first-run \
    --disable-background-networking --disable-component-update --user-data-dir=profile \
    --disable-extensions --disable-software-rasterizer \
    --disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,SpareRendererForSitePerProcess \
    --js-flags='--liftoff-only --max-optimized-bytecode-size=0' \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'";

const PATIENCE: Duration = Duration::from_secs(180);

pub struct Chromium {
    browser: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
}

impl Chromium {
    /// The page has a small laptop's size.
    pub fn open(sample: &Sample, url: &str) -> Self {
        // The protocol runs over descriptors 3 and 4, as JSON that ends in a NUL.
        let script = format!(
            "exec {CHROMIUM} --no-startup-window --remote-debugging-pipe 3<&0 4>&1 &>chromium.log"
        );
        let mut browser = at_home(&mut Command::new("bash"), &sample.folder)
            .args(["-c", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(browser.stdout.take().unwrap());
        let mut page = Self { browser, replies, session: None, sent: 0 };
        let target = page.call("Target.createTarget", json!({ "url": "about:blank" }));
        let target = json!({ "targetId": target["targetId"], "flatten": true });
        page.session = Some(page.call("Target.attachToTarget", target)["sessionId"].take());
        let screen =
            json!({ "width": 1366, "height": 700, "deviceScaleFactor": 1, "mobile": false });
        page.call("Emulation.setDeviceMetricsOverride", screen);
        page.go_to(url);
        page
    }

    /// `null` if it fails, as a script does while its page is being replaced.
    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut message = json!({ "id": self.sent, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let requests = self.browser.stdin.as_mut().unwrap();
        requests.write_all(format!("{message}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            if reply["id"] == self.sent {
                return reply["result"].take();
            }
        }
    }

    pub fn go_to(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    /// The script's value, or `null` if it throws.
    pub fn run(&mut self, script: &str) -> Value {
        let script = json!({ "expression": script, "awaitPromise": true, "returnByValue": true });
        self.call("Runtime.evaluate", script)["result"]["value"].clone()
    }

    /// Runs the script until it gives something other than `null` or `false`.
    #[track_caller]
    pub fn wait_for(&mut self, script: &str) -> Value {
        let started = Instant::now();
        loop {
            match self.run(script) {
                Value::Null | Value::Bool(false) => std::thread::sleep(Duration::from_millis(200)),
                value => return value,
            }
            assert!(
                started.elapsed() < PATIENCE,
                "{script}\n{}",
                self.run("document.body.innerText")
            );
        }
    }

    /// Gives the element's whole text.
    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, text: &str) -> String {
        let whole = format!("document.querySelector({}).innerText", json!(selector));
        let found = self.wait_for(&format!("{whole}.includes({}) && {whole}", json!(text)));
        found.as_str().unwrap().into()
    }

    /// Drags from one share of the element's width to another. If they are equal, that is a click.
    pub fn drag(&mut self, selector: &str, from: f64, to: f64) {
        let element = format!("document.querySelector({})", json!(selector));
        let bounds = self.wait_for(&format!("{element}.getBoundingClientRect().toJSON()"));
        let [x, y, width, height] =
            ["x", "y", "width", "height"].map(|side| bounds[side].as_f64().unwrap());
        for (kind, share) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let (x, y) = (x + share * width, y + height / 2.0);
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn click(&mut self, selector: &str) {
        self.drag(selector, 0.5, 0.5);
    }

    /// A key is a character, or a name such as `Enter`.
    pub fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let text = if key == "Enter" {
                "\r"
            } else if key.len() == 1 {
                key
            } else {
                ""
            };
            for kind in ["keyDown", "keyUp"] {
                self.call(
                    "Input.dispatchKeyEvent",
                    json!({ "type": kind, "key": key, "text": text }),
                );
            }
        }
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Saves `NAME.png` in the folder `SCREENSHOTS`, if that variable is set.
    pub fn take_screenshot(&mut self, name: &str) {
        let Ok(folder) = std::env::var("SCREENSHOTS") else { return };
        // Perfetto draws a little after it has loaded.
        std::thread::sleep(Duration::from_secs(3));
        let image = self.call("Page.captureScreenshot", json!({}));
        let file = std::fs::File::create(format!("{folder}/{name}.png")).unwrap();
        let mut decoder =
            Command::new("base64").arg("-d").stdin(Stdio::piped()).stdout(file).spawn().unwrap();
        let text = image["data"].as_str().unwrap();
        decoder.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(decoder.wait().unwrap().success());
    }
}

impl Drop for Chromium {
    /// It shuts down in order when its pipe is closed, which `wait` does first.
    fn drop(&mut self) {
        self.browser.wait().unwrap();
    }
}
