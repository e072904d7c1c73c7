"""From raw texts to good labels: marking a list's terms, picking what to label next, and finding wrong labels."""
