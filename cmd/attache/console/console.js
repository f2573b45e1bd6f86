// What the pages cannot do in HTML alone. Each of them works without it.

const refreshEvery = 2000;

/**
 * Shows a button, which then copies the text that stands beside it.
 * @param {HTMLButtonElement} button
 */
function offerCopy(button) {
	button.hidden = false;
	button.addEventListener("click", async () => {
		await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
		button.textContent = "Copied";
		setTimeout(() => {
			button.textContent = "Copy";
		}, refreshEvery);
	});
}

/**
 * Replaces a region with what the server now has for it.
 * @param {HTMLElement} region
 * @returns {Promise<boolean>} whether the server answered with one
 */
async function refresh(region) {
	const response = await fetch(location.href, { redirect: "manual" });
	if (response.type === "opaqueredirect") {
		location.reload(); // the session has ended, and sign-in leads back here
	}
	const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(region.id);
	const inUse = region.contains(document.activeElement) || !document.getSelection()?.isCollapsed;
	if (fresh && !inUse && fresh.innerHTML !== region.innerHTML) {
		region.replaceChildren(...fresh.childNodes);
	}
	return fresh !== null;
}

/**
 * Keeps a region up to date while its checkbox is ticked and the tab is in view.
 * @param {HTMLElement} region
 * @param {HTMLInputElement} toggle
 * @param {HTMLElement} warning shown while the server does not answer
 */
async function keepLive(region, toggle, warning) {
	toggle.closest("label")?.removeAttribute("hidden");
	for (;;) {
		await new Promise((resolve) => setTimeout(resolve, refreshEvery));
		if (toggle.checked && !document.hidden) {
			warning.hidden = await refresh(region).catch(() => false);
		}
	}
}

for (const button of document.querySelectorAll(".paste > button")) {
	if (button instanceof HTMLButtonElement && navigator.clipboard) {
		offerCopy(button);
	}
}

const [region, toggle, warning] = ["live", "live-toggle", "live-warning"].map((id) => document.getElementById(id));
if (region && toggle instanceof HTMLInputElement && warning) {
	void keepLive(region, toggle, warning);
}
