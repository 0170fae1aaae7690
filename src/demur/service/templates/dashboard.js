const REFRESH_SECONDS = 60;

// A page that could not be refreshed says so, since old figures may look better than the truth.
async function refresh() {
  try {
    const fresh = new DOMParser().parseFromString(await fetched(location.search), "text/html").getElementById("board");
    if (fresh === null) throw notOurs();
    element("board").replaceWith(fresh);
    show("stale", "");
  } catch (error) {
    show("stale", `These figures are out of date. ${error.message} Trying again.`);
  }
}

async function clearAlarm() {
  show("problem", "");
  element("confirm").disabled = true;
  try {
    await call("v1/alarm", "DELETE");
    await refresh();
    element("asking").close();
  } catch (error) {
    show("problem", `The alarm may not be cleared. ${error.message}`);
  }
  element("confirm").disabled = false;
}

document.onclick = (event) => { if (event.target.id === "clear") element("asking").showModal(); };
element("confirm").onclick = clearAlarm;
element("cancel").onclick = () => element("asking").close();
document.onvisibilitychange = () => document.hidden || refresh();
setInterval(document.onvisibilitychange, 1000 * REFRESH_SECONDS);
