// A blocking script, unlike the rest, so that the wrong theme never flashes.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  let chosen = null;
  try {
    chosen = localStorage.getItem("theme");
  } catch {
    // Storage is blocked: a choice lasts until the page is left.
  }

  const apply = () => {
    const theme = chosen ?? systemTheme();
    document.documentElement.dataset.theme = theme;
    document.getElementById("theme")?.setAttribute("aria-pressed", theme === "dark");
  };

  const toggle = () => {
    const wanted = (chosen ?? systemTheme()) === "dark" ? "light" : "dark";
    // Choosing what the system has means following the system again.
    chosen = wanted === systemTheme() ? null : wanted;
    apply();
    if (chosen) localStorage.setItem("theme", chosen);
    else localStorage.removeItem("theme");
  };

  apply();
  system.addEventListener("change", apply);
  addEventListener("click", ({ target }) => target.closest("#theme") && toggle());
}
