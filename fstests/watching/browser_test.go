package watching_test

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

var screenshots = flag.String("screenshots", "", "save pictures of the console in this `DIR`")

// browser is a tab of Chromium. The test fails if a script throws, or breaks the page's policy.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.WSURLReadTimeout(cluster.Patience), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watcher sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		watcher.Wait()
	})
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	messages := chromedp.Console(ctx)
	watcher.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" {
				t.Errorf("the page logged: %s", message.Text)
			}
		}
	})
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err, expression)
	return value
}

// await outlasts a navigation, during which a script cannot run.
func (b browser) await(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(cluster.Patience); ; time.Sleep(50 * time.Millisecond) {
		if met, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](condition)); met {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s on this page:\n%s", condition, evaluate[string](b, "document.body.innerText"))
		}
	}
}

func (b browser) awaitText(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf("document.body.textContent.includes(%q)", text))
	}
}

// follow clicks the link with exactly this text.
func (b browser) follow(text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.links].some(a => a.textContent === %q && !a.click())", text))
}

// inspect checks that the page fits wide and narrow windows, light and dark.
func (b browser) inspect(name string) {
	b.t.Helper()
	for _, look := range []struct {
		width  int64
		scheme string
	}{{380, "dark"}, {1280, "light"}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		require.NoError(b.t, err)
		b.do(chromedp.EmulateViewport(look.width, 800))
		require.LessOrEqual(b.t, evaluate[int64](b, "document.documentElement.scrollWidth"), look.width, name)
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			probe.Put(b.t, filepath.Join(*screenshots, name+"-"+look.scheme+".png"), picture)
		}
	}
	require.NotRegexp(b.t, `NaN|undefined|\[object`, evaluate[string](b, "document.body.innerHTML"), name)
}
