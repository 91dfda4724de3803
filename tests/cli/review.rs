//! The page of `spot --report`, in a real browser.

use std::fs;

use morf::internal::demo::Emotion::{Disgust, Happiness, Surprise};
use morf::internal::demo::Expression;
use serde_json::json;

use crate::browser::Browser;
use crate::harness::{Sandbox, collect_field, create_micro_expression};

const INJECTION_PAYLOAD: &str = "=<img src=x onerror=boom()></script>";
const VISIBLE_EVENTS_JS: &str = "$$('article').map(card => +card.dataset.event)";
const VIEWER_TITLE_JS: &str = "$('#viewer').open && $('#title').textContent";

/// Subject 1 has a long smile (event 0), an overlapping brow raise (1) and a frown (2). Subject 2 smiles briefly (3).
fn open_review_page() -> (Sandbox, Browser) {
    let sandbox = Sandbox::new();
    let smile = Expression { emotion: Happiness, onset: 20, apex: 70, offset: 120, amplitude_px: 5.0 };
    sandbox.write_recording(
        "a",
        2,
        &[smile, create_micro_expression(Surprise, 80), create_micro_expression(Disgust, 160)],
        200,
    );
    sandbox.map_pixels("a/{}.pgm", 181..=200, |_, _, _| 0);
    sandbox.write_recording("b", 1, &[create_micro_expression(Happiness, 25)], 50);
    sandbox.write("takes.csv", format!("subject,path,fps\nanna,a,50\n{INJECTION_PAYLOAD},b,50"));
    sandbox.run_morf("spot takes.csv --report page.html").assert_success();
    let mut browser = Browser::new(&sandbox);
    browser.open_page(&sandbox.path("page.html"));
    (sandbox, browser)
}

#[test]
fn review_decisions_persist_and_export_as_csv() {
    let (sandbox, mut browser) = open_review_page();
    browser.click("#start");
    browser.press_key("c");
    browser.submit_text("smile");
    browser.assert_eventually_equals("$('#fault').textContent.includes('such as 1+2')", true);
    browser.eval("$('#coding').select()");
    browser.submit_text("au6 + l12");
    browser.press_key("l");
    browser.submit_text("=1+1, \"joy\"");
    ["a", "r"].iter().for_each(|key| browser.press_key(key));
    browser.assert_eventually_equals(&format!("({VIEWER_TITLE_JS}).includes('brow lowerer')"), true);
    browser.press_key("Escape");
    browser.assert_eventually_equals(VIEWER_TITLE_JS, false);
    browser.click("article[data-event='3'] [value=accepted]");

    let decisions_js = "$$('article').map(card => card.className)";
    browser.open_page(&sandbox.path("page.html"));
    browser.assert_eventually_equals(decisions_js, json!(["accepted", "rejected", "undecided", "accepted"]));
    browser.assert_eventually_equals(
        &format!("$('article[data-event=\"3\"] p').textContent.includes({}) && !$('img')", json!(INJECTION_PAYLOAD)),
        true,
    );
    browser.click("#save");
    browser.wait_for_download("reviewed-events.csv");
    let saved_csv = sandbox.read("downloads/reviewed-events.csv");
    assert!(
        saved_csv.contains(&format!("'{INJECTION_PAYLOAD}")) && saved_csv.contains("\"'=1+1, \"\"joy\"\"\",accepted"),
        "{saved_csv}"
    );

    sandbox
        .run_morf("extract downloads/reviewed-events.csv --config refined -o features.csv")
        .assert_success()
        .assert_stderr_contains("1 rejected event");
    assert!(sandbox.read_features("features.csv").len() == 3 && sandbox.read("features.csv.json").contains("6+L12"));
    sandbox.write("trials.csv", "path,fps,start_s,end_s\na,50,0,2.5\na,50,2.5,3.5");
    sandbox
        .run_morf("trials trials.csv --events downloads/reviewed-events.csv -o table.csv")
        .assert_success()
        .assert_stderr_contains("1 event with no decision");
    assert_eq!(
        [sandbox.read_csv_column("table.csv", "events"), sandbox.read_csv_column("table.csv", "micro")],
        [["1", "1"], ["0", "1"]]
    );

    // Adding a recording preserves the stored decisions.
    sandbox.write_recording("0", 3, &[create_micro_expression(Happiness, 25)], 50);
    sandbox.run_morf("spot takes.csv 0 --fps 50 --report page.html").assert_success();
    browser.open_page(&sandbox.path("page.html"));
    browser
        .assert_eventually_equals(decisions_js, json!(["undecided", "accepted", "rejected", "undecided", "accepted"]));

    // A run with different settings has no stored decisions, even with the same file name.
    fs::remove_file(sandbox.path("page.html")).unwrap();
    sandbox.run_morf("spot takes.csv --model rules --report page.html").assert_success();
    browser.open_page(&sandbox.path("page.html"));
    browser.assert_eventually_equals(decisions_js, json!(vec!["undecided"; 4]));
}

#[test]
fn viewer_pauses_steps_and_enlarges_with_all_frames() {
    let (sandbox, mut browser) = open_review_page();
    let events = &sandbox.run_morf("spot b --fps 50 --json").assert_success().parse_stdout_json()["events"];
    let [onset, apex, offset] = ["onset", "apex", "offset"].map(|key| collect_field(events, key)[0].as_u64().unwrap());
    let frame_number_js = "+$('#frame').value.split(' ')[1]";
    browser.click("article[data-event='3'] .picture");
    browser.assert_eventually_equals(frame_number_js, offset);
    browser.press_key(" ");
    browser.assert_eventually_equals("$('[data-do=play]').textContent", "Play Space");
    browser.click("#marks :first-child");
    for number in onset..=offset {
        browser.assert_eventually_equals(frame_number_js, number);
        browser.assert_eventually_equals("$('#frame').value.endsWith('the apex')", number == apex);
        browser.press_key("ArrowRight");
    }
    browser.click("[data-do=back]");
    browser.assert_eventually_equals(frame_number_js, offset - 1);
    let width_px = browser.eval("$('#screen').offsetWidth").as_u64().unwrap();
    browser.press_key("e");
    browser.assert_eventually_equals(&format!("{width_px} > 400 && $('#screen').offsetWidth > 1.2 * {width_px}"), true);

    browser.call_method(
        "Emulation.setEmulatedMedia",
        json!({ "features": [{ "name": "prefers-reduced-motion", "value": "reduce" }] }),
    );
    browser.open_page(&sandbox.path("page.html"));
    browser.click("article[data-event='3'] .picture");
    browser.assert_eventually_equals(
        &format!("[{frame_number_js}, document.getAnimations().length, $('[data-do=play]').textContent]"),
        json!([apex, 0, "Play Space"]),
    );
}

#[test]
fn event_list_and_timelines_track_filters_and_history() {
    let (_sandbox, mut browser) = open_review_page();
    browser.select_option("kind", "micro");
    browser.assert_eventually_equals(VISIBLE_EVENTS_JS, json!([1, 2, 3]));
    browser.select_option("unit", "12");
    browser.assert_eventually_equals(&format!("[{VISIBLE_EVENTS_JS}, $$('#summary .event').length]"), json!([[3], 1]));
    browser.eval("history.back()");
    browser.assert_eventually_equals(
        &format!("[{VISIBLE_EVENTS_JS}, $('[name=kind]').value, $('[name=unit]').value]"),
        json!([[1, 2, 3], "micro", ""]),
    );
    browser.click("article[data-event='2'] [value=rejected]");
    browser.select_option("decision", "rejected");
    browser.assert_eventually_equals(VISIBLE_EVENTS_JS, json!([2]));
    browser.eval("history.go(-2)");
    browser.assert_eventually_equals(VISIBLE_EVENTS_JS, json!([0, 1, 2, 3]));
    browser.select_option("sort", "score");
    let scores_js = "$$('article p').map(paragraph => +paragraph.textContent.match(/score ([.\\d]+)/)[1])";
    browser.assert_eventually_equals(
        &format!("{scores_js}.every((score, index, scores) => !index || score <= scores[index - 1])"),
        true,
    );

    browser.select_option("sort", "");
    browser.click("#summary a");
    browser.assert_eventually_equals(
        &format!("[{VISIBLE_EVENTS_JS}, $$('#timeline .curve').length]"),
        json!([[0, 1, 2], 4]),
    );
    browser.assert_eventually_equals(
        "Math.round(100 * $('#timeline .gap').getBoundingClientRect().width / $('#timeline').clientWidth)",
        10,
    );
    // This position in the smile is closer to the apex of the brow raise than to its own.
    browser.click_at("#timeline [data-event='0']", 0.62);
    browser.assert_eventually_equals(&format!("({VIEWER_TITLE_JS}).includes('lip corner puller')"), true);
    browser.eval("history.back()");
    browser.assert_eventually_equals(VIEWER_TITLE_JS, false);
    browser.click("#timeline [data-event='1']");
    browser.assert_eventually_equals(&format!("({VIEWER_TITLE_JS}).includes('brow raiser')"), true);
    browser.click("[data-do=close]");
    browser.assert_eventually_equals(VIEWER_TITLE_JS, false);
    browser.click("#to-summary");
    browser.assert_eventually_equals(VISIBLE_EVENTS_JS, json!([0, 1, 2, 3]));
}
