// Firefox cannot emulate a media feature. This script does what it would do for a change to dark
// mode: it applies the style rules for that query, and notifies those who listen to it.
{
  const DARK = "(prefers-color-scheme: dark)";
  const realMatchMedia = matchMedia;
  const dark = realMatchMedia(DARK);
  window.matchMedia = (query) => (query === DARK ? dark : realMatchMedia(query));

  window.switchToDarkMode = () => {
    for (const rule of [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules])) {
      if (rule.media?.mediaText === DARK) rule.media.mediaText = "all";
    }
    Object.defineProperty(dark, "matches", { value: true });
    dark.dispatchEvent(new MediaQueryListEvent("change", { media: DARK, matches: true }));
  };
}
