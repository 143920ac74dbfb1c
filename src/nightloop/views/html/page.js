// The page reads well without this. It only opens the task that a link points to, and filters a long list.
const tasks = [...document.querySelectorAll(".task")];
const filter = document.getElementById("filter");

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const task of tasks) {
    const text = `${task.id.slice("task-".length)} ${task.firstElementChild.textContent}`.toLowerCase();
    task.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("no-match").hidden = tasks.some((task) => !task.hidden);
}

function reveal(hash) {
  const task = tasks.find((each) => `#${each.id}` === hash || `#${encodeURIComponent(each.id)}` === hash);
  if (!task) return;
  if (task.hidden) {
    filter.value = "";
    applyFilter();
  }
  task.open = true;
  task.scrollIntoView();
  task.firstElementChild.focus({ preventScroll: true });
}

if (filter) {
  filter.hidden = false;
  filter.addEventListener("input", applyFilter);
}
addEventListener("hashchange", () => reveal(location.hash));
// Following the same link a second time changes no hash.
addEventListener("click", (event) => reveal(event.target.closest("a")?.getAttribute("href")));
reveal(location.hash);
