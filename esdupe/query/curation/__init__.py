"""An analyst's corrections of rankings: mutes, labels and merges. They rewrite no post."""
